#include "cuda/method.h"

#include "cuda/architecture.h"

typedef struct {
    const fpg_gpu *gpu;
    const fpg_gemm_call *call;
    const fpg_pins *pins;
    fpg_family *family;
} listing;

static bool needs_k_major(fpg_engine engine, const fpg_carriers *carriers) {
    if (engine == FPG_BY_WGMMA) {
        return fpg_storage_bits(carriers->a.carrier) != 16;
    }
    return engine == FPG_BY_VENDOR ? fpg_are_fp8(carriers) : engine != FPG_BY_MMA;
}

static void add(const listing *l, fpg_engine engine, const fpg_carriers *carriers,
                fpg_tiling tiling) {
    const fpg_pins *pins = l->pins;
    if (engine != FPG_BY_VENDOR &&
        (tiling.stages < 2 || (pins->tile_rows && pins->tile_rows != tiling.rows) ||
         (pins->tile_columns && pins->tile_columns != tiling.columns))) {
        return;
    }
    const bool k_major = needs_k_major(engine, carriers);
    l->family->methods[l->family->count++] = (fpg_method){
        .engine = engine,
        .carriers = *carriers,
        .tiling = tiling,
        .turns_a = k_major && l->call->job.a.transposed,
        .turns_b = k_major && !l->call->job.b.transposed,
    };
}

// Packing has settled the carriers of packed weights.
static fpg_status choose_carriers(const listing *l, unsigned kinds, fpg_carriers *carriers) {
    const fpg_gemm_call *call = l->call;
    if (call->is_packed) {
        *carriers = l->family->packing.carriers;
        return FPG_OK;
    }
    const unsigned barred = call->accumulation == FPG_ACCUMULATE_EXACT ? FPG_FP8_KINDS : 0;
    return fpg_choose_carriers(call->formats.a, call->formats.b, kinds & ~barred, carriers);
}

unsigned fpg_vendor_kinds(int architecture) {
    return (architecture >= FPG_OLDEST_FOR_MMA ? FPG_MMA_KINDS : FPG_KIND(FPG_IN_FP16)) |
           (architecture >= FPG_OLDEST_FOR_FP8 ? FPG_FP8_KINDS : 0);
}

// cuBLASLt takes FP8 only in some shapes, so a wider carrier stands beside it.
static fpg_status add_vendor(const listing *l) {
    const unsigned kinds = fpg_vendor_kinds(l->gpu->architecture);
    fpg_carriers carriers;
    FPG_TRY(choose_carriers(l, kinds, &carriers));
    if (fpg_are_fp8(&carriers)) {
        add(l, FPG_BY_VENDOR, &carriers, (fpg_tiling){0});
        FPG_TRY(choose_carriers(l, kinds & ~FPG_FP8_KINDS, &carriers));
    }
    add(l, FPG_BY_VENDOR, &carriers, (fpg_tiling){0});
    return FPG_OK;
}

static fpg_status add_wgmma(const listing *l) {
    fpg_carriers carriers;
    FPG_TRY(choose_carriers(l, FPG_MMA_KINDS | FPG_FP8_KINDS | FPG_TWO_E5M2 | FPG_KIND(FPG_IN_INT8),
                            &carriers));
    for (int columns = FPG_WIDE_TILE; carriers.a.kind != FPG_IN_F32 && columns >= FPG_NARROW_TILE;
         columns /= 2) {
        add(l, FPG_BY_WGMMA, &carriers, fpg_wgmma_tiling(columns, l->gpu->most_shared_bytes));
    }
    return FPG_OK;
}

// The wide tile is worth compiling only where no faster engine takes the large products.
static fpg_status add_mma(const listing *l) {
    const int most_shared_bytes = l->gpu->most_shared_bytes;
    fpg_carriers carriers;
    FPG_TRY(choose_carriers(l, FPG_MMA_KINDS, &carriers));
    const fpg_tiling wide = fpg_mma_tiling(&carriers, FPG_WIDE_TILE, most_shared_bytes);
    if (l->family->count == 0 && wide.stages >= 3) {
        add(l, FPG_BY_MMA, &carriers, wide);
    }
    add(l, FPG_BY_MMA, &carriers, fpg_mma_tiling(&carriers, FPG_NARROW_TILE, most_shared_bytes));
    return FPG_OK;
}

static void add_packed(const listing *l, unsigned engines) {
    const fpg_packing *packing = &l->family->packing;
    const int most_shared_bytes = l->gpu->most_shared_bytes;
    for (int rows = 16; rows <= FPG_WIDE_TILE; rows *= 2) {
        const bool is_small = rows < FPG_NARROW_TILE;
        const fpg_engine engine = is_small ? FPG_BY_PACKED_MMA : FPG_BY_PACKED_WGMMA;
        if (engines & FPG_ENGINE(engine)) {
            add(l, engine, &packing->carriers,
                is_small ? fpg_packed_mma_tiling(packing->width, rows, most_shared_bytes)
                         : fpg_packed_wgmma_tiling(packing->width, rows, most_shared_bytes));
        }
    }
}

static unsigned engines_of(int architecture) {
    const unsigned mma = FPG_ENGINE(FPG_BY_MMA) | FPG_ENGINE(FPG_BY_PACKED_MMA);
    return FPG_ENGINE(FPG_BY_VENDOR) | (architecture >= FPG_OLDEST_FOR_MMA ? mma : 0) |
           (architecture == FPG_ONLY_FOR_WGMMA ? FPG_OWN_ENGINES : 0);
}

fpg_status fpg_list_methods(const fpg_gpu *gpu, const fpg_gemm_call *call, unsigned engines,
                            const fpg_pins *pins, fpg_family *family) {
    const listing l = {gpu, call, pins, family};
    *family = (fpg_family){0};
    engines &= engines_of(gpu->architecture);
    if (call->is_packed) {
        FPG_TRY(fpg_choose_packing(gpu->architecture, call->formats.a, call->formats.b,
                                   &family->packing));
        if (!family->packing.width) {
            return FPG_INVALID("the weights were packed for another GPU");
        }
        add_packed(&l, engines);
    }
    FPG_TRY(engines & FPG_ENGINE(FPG_BY_VENDOR) ? add_vendor(&l) : FPG_OK);
    FPG_TRY(engines & FPG_ENGINE(FPG_BY_WGMMA) ? add_wgmma(&l) : FPG_OK);
    return engines & FPG_ENGINE(FPG_BY_MMA) && !call->is_packed ? add_mma(&l) : FPG_OK;
}

bool fpg_rounds_pairs(const fpg_method *method, const fpg_gemm_formats *formats) {
    const int64_t bits = fpg_storage_bits(formats->d);
    return method->engine == FPG_BY_WGMMA && (bits == 8 || bits == 16 || bits == 32) &&
           !formats->c && (!formats->bias || fpg_storage_bits(formats->bias) % 4 == 0);
}
