// GPTQ's error feedback for any CPU.
#define FPG_FEEDBACK fpg_scalar_feedback
#define FPG_LANES 4

#include "cpu/kernels/simd.h"

// Not fused, since the CPU may have no instruction for that.
FPG_INLINE fpg_lanes multiply_add(fpg_lanes a, fpg_lanes b, fpg_lanes c) {
    return (fpg_lanes)((fpg_floats)a * (fpg_floats)b + (fpg_floats)c);
}

#include "cpu/kernels/feedback.inc"
