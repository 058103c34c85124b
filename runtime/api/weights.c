// fpg_weights_pack, which copies B into one of the three layouts that call/weights.h lists.
#include "api/weights.h"

#include <stdlib.h>
#include <string.h>

#include "api/gemm.h"
#include "api/owned.h"
#include "base/public_struct.h"
#include "call/tensor.h"
#include "cpu/gemm/panels.h"
#include "cuda/gemm/kernels/prepack.h"
#include "cuda/gemm/launch/staging.h"

typedef struct {
    fpg_tensor b;
    fpg_stream stream;
    fpg_weights *weights;
} prepacking;

// Copies elements without their scales. No value changes, not even Inf or the most negative int.
static fpg_status copy_exactly(fpg_tensor from, fpg_tensor to, fpg_stream stream) {
    FPG_TRY(fpg_format_for_copies(fpg_element_of(from.format), &to.format));
    from.format = fpg_element_of(from.format);
    from.scale = to.scale = NULL;
    from.scales = to.scales = (fpg_scales){0};
    return fpg_cast(&from, &to,
                    &(fpg_cast_options){.size = sizeof(fpg_cast_options), .stream = stream});
}

fpg_status fpg_format_of_copied_scales(const fpg_format *scaled, const fpg_format **format) {
    static const fpg_int_spec byte = {sizeof byte, "byte", .bits = 8, .is_unsigned = true};
    *format = fpg_scale_of(scaled);
    return fpg_offset_of(scaled) ? fpg_int_format(&byte, format) : FPG_OK;
}

// Entries that do not follow each other in a row are copied one column at a time.
static fpg_status copy_entries(const prepacking *p) {
    const fpg_format *byte = NULL;
    FPG_TRY(fpg_format_of_copied_scales(p->b.format, &byte));
    const fpg_scales *sides[] = {&p->b.scales, &p->weights->b.scales};
    const int64_t bytes = fpg_scale_entry_bytes(p->b.format);
    const int64_t step = sides[0]->column_stride == bytes ? sides[0]->columns : 1;
    for (int64_t column = 0; !fpg_is_empty(&p->b) && column < sides[0]->columns; column += step) {
        fpg_tensor parts[2];
        for (int i = 0; i < 2; i++) {
            const fpg_scales *s = sides[i];
            parts[i] = fpg_matrix(p->b.device, (uint8_t *)s->data + column * s->column_stride, byte,
                                  s->rows, step * bytes);
            parts[i].row_stride = s->row_stride;
            parts[i].batches = p->b.batches;
            parts[i].batch_stride = s->batch_stride;
        }
        FPG_TRY(copy_exactly(parts[0], parts[1], p->stream));
    }
    return FPG_OK;
}

// Block scales that are neither row-major nor column-major are copied one column at a time.
static fpg_status copy_scales(const prepacking *p) {
    if (p->b.format->rule.has_offset) {
        return copy_entries(p);
    }
    fpg_tensor from = fpg_scales_as_tensor(&p->b);
    fpg_tensor to = fpg_scales_as_tensor(&p->weights->b);
    to.columns = from.columns;
    for (int64_t column = 0; !fpg_is_empty(&p->b) && column < p->b.scales.columns;
         column += from.columns) {
        from.data = (uint8_t *)p->b.scales.data + column * p->b.scales.column_stride;
        to.data =
            (uint8_t *)p->weights->b.scales.data + column * p->weights->b.scales.column_stride;
        FPG_TRY(copy_exactly(from, to, p->stream));
    }
    return FPG_OK;
}

// Allocates `rows` rows of `row_bytes` for each batch, and copies the tensor scale. With
// `keeps_scales` it also copies the block scales; otherwise they become part of the rows.
static fpg_status allocate(const prepacking *p, int64_t rows, int64_t row_bytes,
                           bool keeps_scales) {
    fpg_weights *w = p->weights;
    const fpg_tensor stored = p->b.transposed ? fpg_transpose(p->b) : p->b;
    w->b.scales = fpg_dense_scales(p->b.format, NULL, stored.rows, stored.columns);
    const int64_t scale_bytes = keeps_scales ? fpg_round_up(w->b.scales.batch_stride * p->b.batches,
                                                            FPG_WEIGHTS_HEADER_BYTES)
                                             : 0;
    int64_t bytes = 0;
    if (__builtin_mul_overflow(rows, row_bytes, &w->b.batch_stride) ||
        __builtin_mul_overflow(w->b.batch_stride, p->b.batches, &bytes)) {
        return FPG_NO_MEMORY();
    }
    void *memory = NULL;
    FPG_TRY(fpg_alloc_owned(p->b.device, p->stream,
                            FPG_WEIGHTS_HEADER_BYTES + (size_t)scale_bytes + (size_t)bytes, &memory,
                            &w->context));
    w->memory = memory;
    w->b.data = w->memory + FPG_WEIGHTS_HEADER_BYTES + scale_bytes;
    w->b.row_stride = row_bytes;
    w->b.scale = p->b.scale ? &((fpg_weights_header *)memory)->scale : NULL;
    w->b.scales.data = scale_bytes ? w->memory + FPG_WEIGHTS_HEADER_BYTES : NULL;
    FPG_TRY(scale_bytes ? copy_scales(p) : FPG_OK);
    return fpg_copy(p->b.device, p->b.scale, p->b.device, memory, p->b.scale ? sizeof(float) : 0,
                    p->stream);
}

// The copy is K-major if it can be. A scaled B keeps its own order, because its blocks lie along
// its rows in memory.
static fpg_status make_plain_copy(const prepacking *p) {
    fpg_tensor *copy = &p->weights->b;
    copy->transposed |= !fpg_is_scaled(copy->format);
    const fpg_tensor stored = copy->transposed ? fpg_transpose(*copy) : *copy;
    FPG_TRY(allocate(p, stored.rows, fpg_aligned_row_bytes(copy->format, stored.columns), true));
    FPG_TRY(copy_exactly(p->b, *copy, p->stream));
    return fpg_stream_wait(copy->device, p->stream);
}

// Under FPGEN_ROUTE=vendor, a plain copy is faster than a layout that may have to be unpacked to
// f32. An invalid setting is left for planning to report.
static bool suits_route(const fpg_prepack_layout *layout, bool may_round) {
    fpg_gemm_options options = {0};
    return fpg_apply_gemm_environment(&options) != FPG_OK || options.route != FPG_ROUTE_VENDOR ||
           (fpg_can_unpack(layout, may_round ? FPG_OPERANDS_MAY_ROUND : FPG_OPERANDS_EXACT) &&
            !fpg_are_8_bit(&layout->mma));
}

// Sets `is_gpu_prepacked`, which is false if the weights are to be a plain copy.
static fpg_status choose_gpu_layout(const fpg_gpu *gpu, fpg_weights *w,
                                    fpg_prepack_layout *layout) {
    *layout = (fpg_prepack_layout){0};
    if (w->b.transposed || !fpg_is_scaled(w->b.format)) {
        FPG_TRY(fpg_choose_prepack_layout(gpu->architecture, w->activations, w->b.format,
                                          w->may_be_rounded, layout));
    }
    w->is_gpu_prepacked = layout->width > 0 && suits_route(layout, w->may_be_rounded);
    return FPG_OK;
}

fpg_status fpg_describe_gpu_weights(const fpg_gpu *gpu, const fpg_tensor *b,
                                    const fpg_format *activations, fpg_operands operands,
                                    fpg_weights *w) {
    *w = (fpg_weights){.activations = activations,
                       .may_be_rounded = operands == FPG_OPERANDS_MAY_ROUND};
    fpg_prepack_layout layout;
    FPG_TRY(fpg_read_tensor(b, &w->b, FPG_TO_PLAN, "B"));
    FPG_TRY(choose_gpu_layout(gpu, w, &layout));
    w->b.transposed |= !fpg_is_scaled(b->format);
    const fpg_tensor stored = w->b.transposed ? fpg_transpose(w->b) : w->b;
    w->b.row_stride = fpg_aligned_row_bytes(b->format, stored.columns);
    w->b.batch_stride = stored.rows * w->b.row_stride;
    return FPG_OK;
}

static fpg_status prepack_on_gpu(const fpg_gpu *gpu, const prepacking *p) {
    fpg_weights *w = p->weights;
    FPG_TRY(fpg_check_reachable(gpu, fpg_is_empty(&p->b) ? NULL : p->b.data, "B"));
    FPG_TRY(fpg_check_reachable(gpu, fpg_is_empty(&p->b) ? NULL : p->b.scales.data, "B's scales"));
    FPG_TRY(fpg_check_reachable(gpu, p->b.scale, "B's scale"));
    fpg_prepack_layout layout;
    FPG_TRY(choose_gpu_layout(gpu, w, &layout));
    if (!w->is_gpu_prepacked) {
        return make_plain_copy(p);
    }
    w->b.transposed = true;
    FPG_TRY(allocate(p, fpg_ceil_div(p->b.columns, FPG_WEIGHT_BLOCK),
                     fpg_n_panel_bytes(&layout, p->b.rows), fpg_keeps_plain_scales(&layout)));
    return fpg_gpu_prepack(gpu, &layout, &p->b, w);
}

// `elements` is K-major. The fpg_panels struct is stored in the second half of the header.
static fpg_status fill_panels(const prepacking *p, const fpg_cpu *cpu, const fpg_tensor *elements,
                              fpg_column_order order) {
    fpg_weights *w = p->weights;
    fpg_panels panels = fpg_panels_for(&w->b);
    _Static_assert(sizeof panels <= FPG_WEIGHTS_HEADER_BYTES / 2, "they share the header");
    void *memory = NULL;
    FPG_TRY(fpg_alloc(FPG_CPU, FPG_WEIGHTS_HEADER_BYTES + (size_t)panels.bytes, &memory));
    w->memory = memory;
    panels.memory = w->memory + FPG_WEIGHTS_HEADER_BYTES;
    w->panels = memcpy(w->memory + FPG_WEIGHTS_HEADER_BYTES / 2, &panels, sizeof panels);
    w->b.data = w->b.scales.data = NULL;
    w->b.scale = p->b.scale ? memcpy(memory, p->b.scale, sizeof(float)) : NULL;
    const fpg_view element_view = fpg_view_of(elements);
    const fpg_view scale_view = fpg_view_of(&p->b);
    fpg_prepack(cpu, &element_view, &scale_view, order, &panels);
    return FPG_OK;
}

static fpg_status prepack_on_cpu(const prepacking *p) {
    fpg_weights *w = p->weights;
    fpg_cpu cpu;
    fpg_cpu_gemm_config config;
    FPG_TRY(fpg_cpu_get(&cpu));
    fpg_configure_cpu_gemm(cpu.isa, (fpg_gemm_operand){w->activations, true},
                           (fpg_gemm_operand){p->b.format, p->b.transposed}, &config);
    if (!config.kernel || fpg_is_empty(&p->b) || p->b.columns <= FPG_SMALL_SIDE) {
        return make_plain_copy(p);
    }
    if (p->b.transposed) {
        return fill_panels(p, &cpu, &p->b, fpg_order_for(&config));
    }
    fpg_tensor copy = fpg_transpose(
        fpg_matrix(FPG_CPU, NULL, fpg_element_of(p->b.format), p->b.columns, p->b.rows));
    copy.batches = p->b.batches;
    w->b = fpg_is_scaled(p->b.format) ? p->b : copy;
    FPG_TRY(fpg_alloc(FPG_CPU, (size_t)(copy.batches * copy.batch_stride), &copy.data));
    fpg_status status = copy_exactly(p->b, copy, NULL);
    status = status == FPG_OK ? fill_panels(p, &cpu, &copy, fpg_order_for(&config)) : status;
    fpg_free(FPG_CPU, copy.data);
    return status;
}

// The header has room for only one tensor scale, so one for each batch takes separate memory.
static fpg_status copy_batch_scales(const prepacking *p) {
    fpg_weights *w = p->weights;
    const fpg_device device = p->b.device;
    FPG_TRY(fpg_alloc_owned(device, p->stream, (size_t)p->b.batches * sizeof(float),
                            &w->batch_scales, &w->context));
    w->b.scale = w->batch_scales;
    w->b.scale_batch_stride = sizeof(float);
    for (int64_t batch = 0; batch < p->b.batches; batch++) {
        FPG_TRY(fpg_copy(device, fpg_batch_of(&p->b, batch).scale, device, w->b.scale + batch,
                         sizeof(float), p->stream));
    }
    return fpg_stream_wait(device, p->stream);
}

static fpg_status prepack(const prepacking *p) {
    if (p->b.device == FPG_CUDA) {
        fpg_gpu gpu;
        FPG_TRY(fpg_enter_gpu(p->stream, &gpu));
        FPG_TRY(fpg_leave_gpu(&gpu, prepack_on_gpu(&gpu, p)));
    } else {
        FPG_TRY(prepack_on_cpu(p));
    }
    return fpg_has_batch_scales(&p->b) ? copy_batch_scales(p) : FPG_OK;
}

fpg_status fpg_weights_pack(const fpg_tensor *b, const fpg_format *activations,
                            const fpg_weights_options *options, fpg_weights **weights) {
    if (!weights) {
        return FPG_INVALID("weights is NULL");
    }
    fpg_weights_options ours;
    FPG_TRY(fpg_read_padded_struct(options, &ours, sizeof ours,
                                   FPG_END_OF(fpg_weights_options, operands), "options"));
    prepacking p = {.stream = ours.stream};
    FPG_TRY(fpg_read_tensor(b, &p.b, FPG_TO_RUN, "B"));
    if ((unsigned)ours.operands > FPG_OPERANDS_MAY_ROUND) {
        return FPG_INVALID("options: %d is no choice for `operands`", (int)ours.operands);
    }
    if (!activations) {
        return FPG_INVALID("activations is NULL; it takes the format of A");
    }
    if (fpg_is_f64(p.b.format) || fpg_is_f64(activations)) {
        return FPG_FAIL(FPG_UNSUPPORTED,
                        "a GEMM accumulates in f32, which cannot hold f64; cast it first");
    }
    p.weights = malloc(sizeof *p.weights);
    if (!p.weights) {
        return FPG_NO_MEMORY();
    }
    *p.weights = (fpg_weights){.b = p.b,
                               .activations = activations,
                               .may_be_rounded = ours.operands == FPG_OPERANDS_MAY_ROUND};
    const fpg_status status = prepack(&p);
    if (status != FPG_OK) {
        fpg_weights_destroy(p.weights);
        return status;
    }
    *weights = p.weights;
    return FPG_OK;
}

void fpg_weights_destroy(fpg_weights *weights) {
    if (weights) {
        fpg_free_owned(weights->b.device, weights->context, weights->memory);
        fpg_free_owned(weights->b.device, weights->context, weights->batch_scales);
    }
    free(weights);
}
