// Which of the GPU's fast conversions apply to a format. runtime/cuda/jit/fast_path.c fills in the
// struct from the format's description, and the files in convert/ read it at compile time. All
// zeros means that the format has only the slow path.
#pragma once

#include "fpgen/kernels/params/base.h"

// The cvt instructions that round two floats at once. They round to nearest even, unless the name
// says otherwise.
typedef enum fpg_cvt {
    FPG_CVT_NONE,
    FPG_CVT_FP16,
    FPG_CVT_FP16_TOWARD_ZERO,
    FPG_CVT_BF16,
    FPG_CVT_BF16_TOWARD_ZERO,
    FPG_CVT_E4M3,
    FPG_CVT_E5M2,
    FPG_CVT_E3M2,
    FPG_CVT_E2M3,
    FPG_CVT_E2M1
} fpg_cvt;

// The bits that each of the two codes takes in the instruction's result. FP6 takes a whole byte.
#define FPG_CVT_BITS(cvt) ((cvt) < FPG_CVT_E4M3 ? 16 : (cvt) < FPG_CVT_E2M1 ? 8 : 4)

// An X-macro, so that the runtime can write the fields out as source code.
#define FPG_FAST_PATH_FIELDS(CVT, INTEGER, VALUE, FLAG)                                     \
    INTEGER(bias) /* of the exponent */                                                     \
    VALUE(max)    /* the largest finite value */                                            \
    /* Ints and evenly spaced tables, which convert by adding a magic number. */            \
    VALUE(step)                                                                             \
    VALUE(min)                                                                              \
    INTEGER(zero_code) /* the code that 0 has, or would have if a table went so far */      \
    FLAG(rounds_to_integer)                                                                 \
    /* Decoding. A code may be the leading bits of a hardware type, as bf16 is of f32. */   \
    FLAG(is_f32_prefix)                                                                     \
    FLAG(is_fp16_prefix)                                                                    \
    FLAG(is_e4m3_prefix)                                                                    \
    FLAG(decodes_by_multiply) /* a multiplication corrects the exponent bias */             \
    /* The 16-bit type has fields wide enough for every code, and holds every value. */     \
    FLAG(fits_in_fp16)                                                                      \
    FLAG(fits_in_bf16)                                                                      \
    /* Encoding by an instruction, which may also be right for NaN, Inf and overflow. */    \
    CVT(cvt)                                                                                \
    FLAG(cvt_handles_specials)                                                              \
    /* Rounding to nearest even by adding a magic number, in f32 or in packed pairs. */     \
    FLAG(rounds_by_addition)                                                                \
    FLAG(rounds_in_fp16)                                                                    \
    FLAG(rounds_in_bf16)                                                                    \
    /* How encoding changes f32's exponent bias to the format's: a multiplication, or an */ \
    /* integer subtraction that is wrong for nonzero magnitudes below `min_for_offset`. */  \
    FLAG(rebiases_by_multiply)                                                              \
    FLAG(rebiases_by_offset)                                                                \
    VALUE(min_for_offset)

#define FPG_FAST_PATH_CVT(name) fpg_cvt name;
#define FPG_FAST_PATH_INTEGER(name) int32_t name;
#define FPG_FAST_PATH_VALUE(name) float name;
#define FPG_FAST_PATH_FLAG(name) bool name;

typedef struct fpg_gpu_fast_paths {
    FPG_FAST_PATH_FIELDS(FPG_FAST_PATH_CVT, FPG_FAST_PATH_INTEGER, FPG_FAST_PATH_VALUE,
                         FPG_FAST_PATH_FLAG)
} fpg_gpu_fast_paths;
