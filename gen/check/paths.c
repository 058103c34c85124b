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

fpg_status fpg_mirror(const fpg_held *held, fpg_device device, fpg_held *mirror) {
    *mirror = (fpg_held){held->tensor, NULL, held->bytes};
    mirror->tensor.device = device;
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
    mirror->block = NULL;
}

static fpg_status cast_mirrored(const fpg_held *source, const fpg_held *destination,
                                const fpg_cast_options *options, fpg_held mirrors[2]) {
    FPG_TRY(fpg_mirror(source, FPG_CUDA, &mirrors[0]));
    FPG_TRY(fpg_mirror(destination, FPG_CUDA, &mirrors[1]));
    FPG_TRY(fpg_cast(&mirrors[0].tensor, &mirrors[1].tensor, options));
    return fpg_fetch(&mirrors[1], destination);
}

fpg_status fpg_cast_on(const fpg_path *path, const fpg_held *source, const fpg_held *destination,
                       const fpg_cast_options *options) {
    if (!path->isa) {
        fpg_held mirrors[2] = {0};
        const fpg_status status = cast_mirrored(source, destination, options, mirrors);
        fpg_drop(&mirrors[0]);
        fpg_drop(&mirrors[1]);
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
