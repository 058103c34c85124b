// Parts of a GEMM's operands, decoded to f32 by casts.
#pragma once

#include "call/gemm.h"
#include "cpu/cast/cast.h"
#include "cpu/cast/fused_ops.h"

static inline fpg_view fpg_float_view(float *floats, int64_t stride) {
    return (fpg_view){.data = (uint8_t *)floats, .row_stride = stride * (int64_t)sizeof *floats};
}

// The same memory, with rows and columns exchanged.
static inline fpg_view fpg_transposed_view(fpg_view view) {
    view.transposed ^= true;
    view.quant.blocks.transposed ^= true;
    return view;
}

// Decodes the first `rows` x `columns` values of a view into rows of floats, `stride` apart.
static inline void fpg_decode_matrix(const fpg_cpu *cpu, fpg_view view, const fpg_format *format,
                                     int64_t rows, int64_t columns, float *floats, int64_t stride) {
    const fpg_cast_params params = {
        .shape = {1, rows, columns}, .source = view, .destination = fpg_float_view(floats, stride)};
    fpg_cpu_cast(cpu, &(fpg_cast_call){.from = fpg_element_of(format),
                                       .to = fpg_f32(),
                                       .from_scaled = fpg_if_scaled(format),
                                       .params = params});
}

// Decodes dense words of scales or of offsets.
static inline void fpg_decode_words(const fpg_cpu *cpu, const fpg_format *format,
                                    const uint8_t *words, size_t count, float *floats) {
    const fpg_cpu_ops decoding = {.kernels = cpu->isa->kernels, .from = format, .to = fpg_f32()};
    fpg_convert_elements(&decoding, words, (uint8_t *)floats, (int64_t)count, (fpg_chunk_rng){0});
}

// The format to decode an operand as: its elements alone, if the epilogue applies its scales.
static inline const fpg_format *fpg_as_decoded(const fpg_format *format, bool is_k_major) {
    return fpg_default_scale_place(format, is_k_major) == FPG_AT_EPILOGUE ? fpg_element_of(format)
                                                                          : format;
}
