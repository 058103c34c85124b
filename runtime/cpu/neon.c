#include <arm_neon.h>

#define FPG_LANES 4
#define FPG_KERNELS fpg_neon_kernels

#include "cpu/vectors.h"

FPG_INLINE fpg_lanes fpg_min_lanes(fpg_lanes a, fpg_lanes b) {
    return (fpg_lanes)vminq_u32((uint32x4_t)a, (uint32x4_t)b);
}

FPG_INLINE fpg_lanes fpg_max_lanes(fpg_lanes a, fpg_lanes b) {
    return (fpg_lanes)vmaxq_u32((uint32x4_t)a, (uint32x4_t)b);
}

FPG_INLINE fpg_lanes fpg_select_lanes(fpg_mask mask, fpg_lanes chosen, fpg_lanes otherwise) {
    return (fpg_lanes)vbslq_u32((uint32x4_t)mask, (uint32x4_t)chosen, (uint32x4_t)otherwise);
}

FPG_INLINE fpg_lanes load_8(const uint8_t *from) {
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (fpg_lanes)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

FPG_INLINE fpg_lanes load_16(const uint8_t *from) {
    return (fpg_lanes)vmovl_u16(vreinterpret_u16_u8(vld1_u8(from)));
}

FPG_INLINE void store_8(uint8_t *to, fpg_lanes words) {
    const uint16x4_t halves = vmovn_u32((uint32x4_t)words);
    const uint8x8_t bytes = vmovn_u16(vcombine_u16(halves, halves));
    memcpy(to, &bytes, FPG_LANES);
}

FPG_INLINE void store_16(uint8_t *to, fpg_lanes words) {
    vst1_u8(to, vreinterpret_u8_u16(vmovn_u32((uint32x4_t)words)));
}

#include "cpu/kernels_text.h"
