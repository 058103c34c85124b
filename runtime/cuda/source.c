#include "cuda/source.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/template.h"

// Fields start as zero, so only the others are listed.
static void add_field(fpg_values *values, const char *field, const char *spelling, uint32_t value) {
    if (value) {
        fpg_values *item = fpg_add_item(values, "fields");
        fpg_set_text(item, "field", "%s", field);
        fpg_set_text(item, "value", spelling, value);
    }
}

static void set_device_format(fpg_values *values, const fpg_format *format) {
#define COUNT(field) add_field(values, #field, "%" PRIu32, format->codec.field);
#define BITS(field) add_field(values, #field, "0x%" PRIX32 "u", format->codec.field);
#define FLAG(field) add_field(values, #field, "true", format->codec.field);
    FPG_CODEC_FIELDS(COUNT, BITS, FLAG)
    fpg_set_flag(values, "is_stochastic", fpg_is_stochastic(format));
    fpg_set_flag(values, "is_binary32", fpg_is_binary32(format));
    fpg_set_flag(values, "takes_decoded_bits", fpg_takes_decoded_bits(format));
}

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

// Frees the values either way.
static fpg_status finish(fpg_status status, const char *file, fpg_values *values, char **text) {
    *text = NULL;
    status = status == FPG_OK ? fpg_render(fpg_templates, file, values, text) : status;
    fpg_free_values(values);
    return status;
}

// The GEMM in a NAME.cu: the format times its own transpose, in a tile that fits every GPU.
static fpg_status set_own_product(fpg_values *values, const fpg_format *format) {
    const fpg_gemm_call call = {.job.b.transposed = true};
    fpg_carriers carriers;
    FPG_TRY(fpg_choose_carriers(format, format, FPG_MMA_KINDS, &carriers));
    const fpg_tiling tiling =
        fpg_choose_tiling(&carriers, call.job.shape, 1, FPG_LEAST_SHARED_BYTES);
    set_product(values, &call, &carriers, &tiling);
    fpg_set_text(values, "operand", carriers.a.exponent ? "scaled_" : "device");
    if (carriers.a.exponent) {
        set_device_format(fpg_add_item(values, "scaled"), carriers.a.scaled);
    }
    return FPG_OK;
}

fpg_status fpg_format_source(const fpg_format *format, char **text) {
    fpg_values values = {0};
    fpg_set_text(&values, "name", "%s", format->description.name);
    fpg_set_text(&values, "storage_bits", "%" PRId64, fpg_storage_bits(format));
    fpg_set_text(&values, "kernels_version", "%d", FPG_KERNELS_VERSION);
    fpg_set_flag(&values, "has_kernels", !fpg_is_f64(format));
    set_device_format(&values, format);
    const fpg_status status = fpg_is_f64(format) ? FPG_OK : set_own_product(&values, format);
    return finish(status, "format.cu.in", &values, text);
}

typedef struct {
    const char *role;
    const fpg_format *format; // NULL for a term that is absent
} role;

static fpg_status add_formats(fpg_values *values, const role *roles, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (roles[i].format) {
            char *text = NULL;
            FPG_TRY(fpg_format_source(roles[i].format, &text));
            fpg_values *item = fpg_add_item(values, "formats");
            fpg_set_text(item, "role", "%s", roles[i].role);
            fpg_set_text(item, "name", "%s", roles[i].format->description.name);
            fpg_set_text(item, "text", "%s", text);
            free(text);
        }
    }
    return FPG_OK;
}

fpg_status fpg_cast_source(const fpg_format *from, const fpg_format *to, bool transposed,
                           char **text) {
    const role roles[] = {{"from", from}, {"to", to}};
    fpg_values values = {0};
    fpg_set_flag(&values, "is_gemm", false);
    fpg_set_flag(&values, "is_epilogue", false);
    fpg_set_flag(&values, "source_transposed", transposed);
    return finish(add_formats(&values, roles, FPG_COUNT(roles)), "jit.cu.in", &values, text);
}

fpg_status fpg_gemm_source(const fpg_gemm_call *call, const fpg_carriers *carriers,
                           const fpg_tiling *tiling, char **text) {
    const role roles[] = {{"a", carriers->a.scaled},
                          {"b", carriers->b.scaled},
                          {"c", call->formats.c},
                          {"bias", call->formats.bias},
                          {"d", call->formats.d}};
    fpg_values values = {0};
    fpg_set_flag(&values, "is_gemm", true);
    fpg_set_flag(&values, "is_epilogue", false);
    set_product(&values, call, carriers, tiling);
    return finish(add_formats(&values, roles, FPG_COUNT(roles)), "jit.cu.in", &values, text);
}

fpg_status fpg_epilogue_source(const fpg_gemm_call *call, const fpg_carriers *carriers,
                               char **text) {
    const role roles[] = {
        {"c", call->formats.c}, {"bias", call->formats.bias}, {"d", call->formats.d}};
    fpg_values values = {0};
    fpg_set_flag(&values, "is_gemm", false);
    fpg_set_flag(&values, "is_epilogue", true);
    set_terms(&values, call, carriers);
    return finish(add_formats(&values, roles, FPG_COUNT(roles)), "jit.cu.in", &values, text);
}
