#include "check/paths.h"

#include <stdlib.h>

#include "core/cast.h"
#include "cpu/cast.h"

size_t fpg_cpu_paths(fpg_path paths[FPG_MOST_PATHS]) {
    const fpg_isa *isas = NULL;
    const size_t count = fpg_cpu_isas(&isas);
    for (size_t i = 0; i < count; i++) {
        paths[i] = (fpg_path){isas[i].name, &isas[i]};
    }
    return count;
}

fpg_status fpg_hold(const fpg_format *format, int64_t rows, int64_t columns, fpg_held *held) {
    held->bytes = (size_t)(rows * fpg_row_bytes(format, columns));
    held->block = calloc(held->bytes ? held->bytes : 1, 1);
    held->tensor = fpg_matrix(FPG_CPU, held->block, format, rows, columns);
    return held->block ? FPG_OK : FPG_NO_MEMORY();
}

// Null stays null.
static fpg_status mirror_float(const float *value, fpg_device device, float **mirror) {
    void *memory = NULL;
    const size_t bytes = value ? sizeof *value : 0;
    FPG_TRY(fpg_alloc(device, bytes, &memory));
    *mirror = memory;
    return fpg_copy(FPG_CPU, value, device, memory, bytes, NULL);
}

fpg_status fpg_mirror(const fpg_held *held, fpg_device device, fpg_held *mirror) {
    *mirror = (fpg_held){held->tensor, NULL, held->bytes};
    mirror->tensor.device = device;
    float *scale = NULL;
    const fpg_status status = mirror_float(held->tensor.scale, device, &scale);
    mirror->tensor.scale = scale;
    FPG_TRY(status);
    void *block = NULL;
    FPG_TRY(fpg_alloc(device, held->bytes, &block));
    mirror->block = block;
    mirror->tensor.data =
        block ? mirror->block + ((uint8_t *)held->tensor.data - held->block) : NULL;
    return fpg_copy(FPG_CPU, held->block, device, block, held->bytes, NULL);
}

fpg_status fpg_fetch(const fpg_held *mirror, const fpg_held *held) {
    return fpg_copy(mirror->tensor.device, mirror->block, FPG_CPU, held->block, held->bytes, NULL);
}

void fpg_drop(fpg_held *mirror) {
    fpg_free(mirror->tensor.device, mirror->block);
    fpg_free(mirror->tensor.device, (void *)mirror->tensor.scale);
    mirror->block = NULL;
    mirror->tensor.scale = NULL;
}

typedef struct {
    fpg_held source, destination;
    float *through_scale, *amax;
} mirrored_cast;

static fpg_status cast_mirrored(const fpg_held *source, const fpg_held *destination,
                                const fpg_cast_options *options, mirrored_cast *m) {
    fpg_cast_options ours = options ? *options : (fpg_cast_options){.size = sizeof ours};
    float *const amax = ours.amax;
    FPG_TRY(fpg_mirror(source, FPG_CUDA, &m->source));
    FPG_TRY(fpg_mirror(destination, FPG_CUDA, &m->destination));
    FPG_TRY(mirror_float(ours.through_scale, FPG_CUDA, &m->through_scale));
    FPG_TRY(mirror_float(amax, FPG_CUDA, &m->amax));
    ours.through_scale = m->through_scale;
    ours.amax = m->amax;
    fpg_tensor from = m->source.tensor;
    if (source->block == destination->block) { // in place there too
        from.data = m->destination.block + ((uint8_t *)source->tensor.data - source->block);
    }
    FPG_TRY(fpg_cast(&from, &m->destination.tensor, &ours));
    FPG_TRY(fpg_copy(FPG_CUDA, m->amax, FPG_CPU, amax, amax ? sizeof *amax : 0, NULL));
    return fpg_fetch(&m->destination, destination);
}

fpg_status fpg_cast_on(const fpg_path *path, const fpg_held *source, const fpg_held *destination,
                       const fpg_cast_options *options) {
    if (!path->isa) {
        mirrored_cast m = {0};
        const fpg_status status = cast_mirrored(source, destination, options, &m);
        fpg_drop(&m.source);
        fpg_drop(&m.destination);
        fpg_free(FPG_CUDA, m.through_scale);
        fpg_free(FPG_CUDA, m.amax);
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
