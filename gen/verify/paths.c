#include "verify/paths.h"

#include <stdlib.h>

#include "call/cast.h"
#include "cpu/cast/cast.h"

size_t fpg_cpu_paths(fpg_path paths[FPG_MAX_PATHS]) {
    const fpg_isa *isas = NULL;
    const size_t count = fpg_cpu_isas(&isas);
    for (size_t i = 0; i < count; i++) {
        paths[i] = (fpg_path){isas[i].name, &isas[i]};
    }
    return count;
}

fpg_status fpg_alloc_test_tensor(const fpg_format *format, int64_t rows, int64_t columns,
                                 fpg_test_tensor *owned) {
    const size_t element_bytes = (size_t)(rows * fpg_row_bytes(format, columns));
    const size_t tensor_scale_at = (element_bytes + 255) / 256 * 256;
    const size_t scales_at = tensor_scale_at + 256;
    owned->bytes = fpg_is_scaled(format)
                       ? scales_at + (size_t)fpg_scale_bytes(format, rows, columns)
                       : element_bytes;
    owned->block = calloc(owned->bytes ? owned->bytes : 1, 1);
    owned->tensor = fpg_matrix(FPG_CPU, owned->block, format, rows, columns);
    if (owned->block && fpg_is_scaled(format)) {
        owned->tensor.scales = fpg_dense_scales(format, owned->block + scales_at, rows, columns);
        owned->tensor.scale =
            format->rule.has_tensor_scale ? (float *)(owned->block + tensor_scale_at) : NULL;
    }
    return owned->block ? FPG_OK : FPG_NO_MEMORY();
}

// If `values` is NULL, so is the mirror.
static fpg_status mirror_floats(const float *values, size_t count, fpg_device device,
                                float **mirror) {
    void *memory = NULL;
    const size_t bytes = values ? count * sizeof *values : 0;
    FPG_TRY(fpg_alloc(device, bytes, &memory));
    *mirror = memory;
    return fpg_copy(FPG_CPU, values, device, memory, bytes, NULL);
}

static bool holds_scale(const fpg_test_tensor *owned) {
    return (uintptr_t)owned->tensor.scale - (uintptr_t)owned->block < owned->bytes;
}

static void *same_place(const fpg_test_tensor *owned, const void *inside,
                        const fpg_test_tensor *mirror) {
    return inside && mirror->block ? mirror->block + ((const uint8_t *)inside - owned->block)
                                   : NULL;
}

fpg_status fpg_mirror(const fpg_test_tensor *owned, fpg_device device, fpg_test_tensor *mirror) {
    *mirror = (fpg_test_tensor){owned->tensor, NULL, owned->bytes};
    mirror->tensor.device = device;
    mirror->tensor.scale = NULL;
    void *block = NULL;
    FPG_TRY(fpg_alloc(device, owned->bytes, &block));
    mirror->block = block;
    mirror->tensor.data = same_place(owned, owned->tensor.data, mirror);
    mirror->tensor.scales.data = same_place(owned, owned->tensor.scales.data, mirror);
    if (holds_scale(owned)) {
        mirror->tensor.scale = same_place(owned, owned->tensor.scale, mirror);
    } else {
        FPG_TRY(mirror_floats(owned->tensor.scale, 1, device, &mirror->tensor.scale));
    }
    return fpg_copy(FPG_CPU, owned->block, device, block, owned->bytes, NULL);
}

fpg_status fpg_fetch_mirror(const fpg_test_tensor *mirror, const fpg_test_tensor *owned) {
    return fpg_copy(mirror->tensor.device, mirror->block, FPG_CPU, owned->block, owned->bytes,
                    NULL);
}

void fpg_free_mirror(fpg_test_tensor *mirror) {
    fpg_free(mirror->tensor.device, holds_scale(mirror) ? NULL : mirror->tensor.scale);
    fpg_free(mirror->tensor.device, mirror->block);
    mirror->block = NULL;
    mirror->tensor.scale = NULL;
}

size_t fpg_count_through_scales(const fpg_cast_options *options, int64_t batches) {
    const bool is_for_each = fpg_if_scaled(options->through) && !options->through->rule.block_rows;
    return options->through_scale ? (size_t)(is_for_each ? batches : 1) : 0;
}

typedef struct {
    fpg_test_tensor source, destination;
    float *through_scale, *amax, *importance;
} mirrored_cast;

static fpg_status cast_mirrored(const fpg_test_tensor *source, const fpg_test_tensor *destination,
                                const fpg_cast_options *options, mirrored_cast *m) {
    fpg_cast_options ours = options ? *options : (fpg_cast_options){.size = sizeof ours};
    float *const amax = ours.amax;
    float *const through_scale = ours.through_scale;
    const size_t scales = fpg_count_through_scales(&ours, source->tensor.batches);
    FPG_TRY(fpg_mirror(source, FPG_CUDA, &m->source));
    FPG_TRY(fpg_mirror(destination, FPG_CUDA, &m->destination));
    FPG_TRY(mirror_floats(through_scale, scales, FPG_CUDA, &m->through_scale));
    FPG_TRY(mirror_floats(amax, 1, FPG_CUDA, &m->amax));
    const fpg_tensor *to = &destination->tensor;
    FPG_TRY(mirror_floats(ours.importance, (size_t)(to->transposed ? to->rows : to->columns),
                          FPG_CUDA, &m->importance));
    ours.importance = m->importance;
    ours.through_scale = m->through_scale;
    ours.amax = m->amax;
    ours.offset_counter = ours.offset_counter ? ours.offset_counter : FPG_ZERO_COUNTER;
    fpg_tensor from = m->source.tensor;
    if (source->block == destination->block) { // an in-place cast stays in place
        from.data = m->destination.block + ((uint8_t *)source->tensor.data - source->block);
    }
    FPG_TRY(fpg_cast(&from, &m->destination.tensor, &ours));
    FPG_TRY(fpg_copy(FPG_CUDA, m->amax, FPG_CPU, amax, amax ? sizeof *amax : 0, NULL));
    if (fpg_if_scaled(ours.through)) {
        FPG_TRY(fpg_copy(FPG_CUDA, m->through_scale, FPG_CPU, through_scale, scales * sizeof(float),
                         NULL));
    }
    return fpg_fetch_mirror(&m->destination, destination);
}

fpg_status fpg_cast_on(const fpg_path *path, const fpg_test_tensor *source,
                       const fpg_test_tensor *destination, const fpg_cast_options *options) {
    if (!path->isa) {
        mirrored_cast m = {0};
        const fpg_status status = cast_mirrored(source, destination, options, &m);
        fpg_free_mirror(&m.source);
        fpg_free_mirror(&m.destination);
        fpg_free(FPG_CUDA, m.through_scale);
        fpg_free(FPG_CUDA, m.amax);
        fpg_free(FPG_CUDA, m.importance);
        return status;
    }
    fpg_cast_call call;
    fpg_cpu cpu;
    FPG_TRY(fpg_read_cast(&source->tensor, &destination->tensor, options, FPG_TO_RUN, &call));
    FPG_TRY(fpg_cpu_get(&cpu));
    cpu.isa = path->isa;
    fpg_cpu_cast(&cpu, &call);
    return FPG_OK;
}
