// Weights. Where the kernels for packed weights do not apply, they are a plain K-major copy.
#include <stdlib.h>

#include "core/sized.h"
#include "cuda/staging.h"
#include "cuda/weights.h"

typedef struct {
    fpg_tensor b;
    fpg_stream stream;
    fpg_weights *weights;
} packing;

// With room for `lines` of `line_bytes` in each batch.
static fpg_status allocate(const packing *p, int64_t lines, int64_t line_bytes) {
    fpg_weights *w = p->weights;
    int64_t batch_bytes = 0;
    int64_t bytes = 0;
    if (__builtin_mul_overflow(lines, line_bytes, &batch_bytes) ||
        __builtin_mul_overflow(batch_bytes, p->b.batches, &bytes)) {
        return FPG_NO_MEMORY();
    }
    void *memory = NULL;
    FPG_TRY(fpg_alloc(p->b.device, FPG_WEIGHTS_HEADER_BYTES + (size_t)bytes, &memory));
    w->memory = memory;
    w->b.data = w->memory + FPG_WEIGHTS_HEADER_BYTES;
    w->b.transposed = true;
    w->b.row_stride = line_bytes;
    w->b.batch_stride = batch_bytes;
    w->b.scale = p->b.scale ? &((fpg_weights_header *)memory)->scale : NULL;
    return fpg_copy(p->b.device, p->b.scale, p->b.device, memory, p->b.scale ? sizeof(float) : 0,
                    p->stream);
}

static fpg_status copy_plainly(const packing *p) {
    FPG_TRY(allocate(p, p->b.columns, fpg_aligned_line_bytes(p->b.format, p->b.rows)));
    fpg_tensor from = p->b;
    fpg_tensor to = p->weights->b;
    from.scale = to.scale = NULL;
    const fpg_cast_options keeps_infinities = {
        .size = sizeof keeps_infinities, .stream = p->stream, .saturation = FPG_SATURATE_OFF};
    FPG_TRY(fpg_cast(&from, &to, &keeps_infinities));
    return fpg_stream_wait(to.device, p->stream);
}

static fpg_status pack_on(const fpg_gpu *gpu, void *argument) {
    const packing *p = argument;
    fpg_weights *w = p->weights;
    w->context = gpu->context_handle;
    FPG_TRY(fpg_check_reachable(gpu, fpg_is_empty(&p->b) ? NULL : p->b.data, "B"));
    FPG_TRY(fpg_check_reachable(gpu, p->b.scale, "B's scale"));
    fpg_packing layout;
    FPG_TRY(fpg_choose_packing(gpu->architecture, w->activations, p->b.format, &layout));
    w->is_packed = layout.width > 0;
    if (!w->is_packed) {
        return copy_plainly(p);
    }
    FPG_TRY(allocate(p, fpg_ceil_div(p->b.columns, FPG_PACKED_SIDE),
                     fpg_strip_bytes(&layout, p->b.rows)));
    return fpg_pack_weights(gpu, &layout, &p->b, w);
}

static fpg_status read_arguments(const fpg_tensor *b, const fpg_format *activations,
                                 const fpg_weights_options *options, packing *p) {
    fpg_weights_options ours;
    FPG_TRY(fpg_read_sized(options, &ours, sizeof ours, "options"));
    FPG_TRY(fpg_read_tensor(b, &p->b, FPG_TO_RUN, "B"));
    p->stream = ours.stream;
    if (!activations) {
        return FPG_INVALID("activations is NULL; it takes the format of A");
    }
    if (fpg_is_f64(p->b.format) || fpg_is_f64(activations)) {
        return FPG_FAIL(FPG_UNSUPPORTED,
                        "products are summed in f32, which cannot hold f64; cast it first");
    }
    return FPG_OK;
}

fpg_status fpg_weights_pack(const fpg_tensor *b, const fpg_format *activations,
                            const fpg_weights_options *options, fpg_weights **weights) {
    if (!weights) {
        return FPG_INVALID("weights is NULL");
    }
    packing p;
    FPG_TRY(read_arguments(b, activations, options, &p));
    p.weights = malloc(sizeof *p.weights);
    if (!p.weights) {
        return FPG_NO_MEMORY();
    }
    *p.weights = (fpg_weights){.b = p.b, .activations = activations};
    const fpg_status status =
        p.b.device == FPG_CUDA ? fpg_on_gpu(p.stream, pack_on, &p) : copy_plainly(&p);
    if (status != FPG_OK) {
        fpg_weights_destroy(p.weights);
        return status;
    }
    *weights = p.weights;
    return FPG_OK;
}

static fpg_status release(const fpg_gpu *gpu, void *memory) {
    gpu->driver->release(memory);
    return FPG_OK;
}

void fpg_weights_destroy(fpg_weights *weights) {
    if (weights && weights->memory) {
        fpg_gpu owner = {.context_handle = weights->context};
        if (weights->b.device == FPG_CPU) {
            free(weights->memory);
        } else if (fpg_driver_get(&owner.driver) == FPG_OK) {
            fpg_in_context(&owner, release, weights->memory);
        }
    }
    free(weights);
}
