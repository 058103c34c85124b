#include "cuda/gemm_source.h"

static void set_terms(fpg_values *values, const fpg_gemm_call *call, const fpg_carriers *carriers) {
    // One factor could lie outside binary32. Two of one sign cannot overflow on the way.
    // Past the limit, every finite sum becomes zero either way.
    const int exponent = -(int)fpg_smaller(carriers->a.exponent + carriers->b.exponent, 252);
    fpg_set_text(values, "unscale_first", "%d", exponent / 2);
    fpg_set_text(values, "unscale_second", "%d", exponent - exponent / 2);
    fpg_set_flag(values, "has_c", call->formats.c);
    fpg_set_flag(values, "has_bias", call->formats.bias);
    fpg_set_flag(values, "c_transposed", call->job.c.transposed);
    fpg_set_flag(values, "bias_transposed", call->job.bias.transposed);
}

static void set_product(fpg_values *values, const fpg_gemm_call *call, const fpg_carriers *carriers,
                        const fpg_tiling *tiling) {
    fpg_set_text(values, "carrier", "%s", carriers->a.carrier->description.name);
    fpg_set_flag(values, "a_is_carrier", carriers->a.is_carrier);
    fpg_set_flag(values, "b_is_carrier", carriers->b.is_carrier);
    fpg_set_flag(values, "a_transposed", call->job.a.transposed);
    fpg_set_flag(values, "b_transposed", call->job.b.transposed);
    fpg_set_text(values, "tile_columns", "%d", tiling->tile_columns);
    fpg_set_text(values, "threads", "%d", tiling->threads);
    fpg_set_text(values, "stages", "%d", tiling->stages);
    fpg_set_text(values, "shared_bytes", "%d", tiling->shared_bytes);
    set_terms(values, call, carriers);
}

// The GEMM in a NAME.cu: the format times its own transpose, in a tile that fits every GPU.
fpg_status fpg_set_own_product(fpg_values *values, const fpg_format *format) {
    const fpg_gemm_call call = {.job.b.transposed = true};
    fpg_carriers carriers;
    FPG_TRY(fpg_choose_carriers(format, format, FPG_MMA_KINDS, &carriers));
    const fpg_tiling tiling =
        fpg_choose_tiling(&carriers, call.job.shape, 1, FPG_LEAST_SHARED_BYTES);
    set_product(values, &call, &carriers, &tiling);
    fpg_set_text(values, "operand", carriers.a.exponent ? "scaled_" : "device");
    if (carriers.a.exponent) {
        fpg_set_device_format(fpg_add_item(values, "scaled"), carriers.a.scaled);
    }
    return FPG_OK;
}

fpg_status fpg_gemm_source(const fpg_gemm_call *call, const fpg_carriers *carriers,
                           const fpg_tiling *tiling, char **text) {
    const fpg_role roles[] = {{"a", carriers->a.scaled},
                              {"b", carriers->b.scaled},
                              {"c", call->formats.c},
                              {"bias", call->formats.bias},
                              {"d", call->formats.d}};
    fpg_values values = {0};
    fpg_set_flag(&values, "is_gemm", true);
    fpg_set_flag(&values, "is_epilogue", false);
    set_product(&values, call, carriers, tiling);
    return fpg_finish_source(fpg_add_formats(&values, roles, FPG_COUNT(roles)), "gemm.cu.in",
                             &values, text);
}

fpg_status fpg_epilogue_source(const fpg_gemm_call *call, const fpg_carriers *carriers,
                               char **text) {
    const fpg_role roles[] = {
        {"c", call->formats.c}, {"bias", call->formats.bias}, {"d", call->formats.d}};
    fpg_values values = {0};
    fpg_set_flag(&values, "is_gemm", false);
    fpg_set_flag(&values, "is_epilogue", true);
    set_terms(&values, call, carriers);
    return fpg_finish_source(fpg_add_formats(&values, roles, FPG_COUNT(roles)), "gemm.cu.in",
                             &values, text);
}
