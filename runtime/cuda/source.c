#include "cuda/source.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/template.h"
#include "cuda/carrier.h"
#include "cuda/gemm_source.h"

// Fields start as zero, so only the others are listed.
static void add_field(fpg_values *values, const char *field, const char *spelling, uint32_t value) {
    if (value) {
        fpg_values *item = fpg_add_item(values, "fields");
        fpg_set_text(item, "field", "%s", field);
        fpg_set_text(item, "value", spelling, value);
    }
}

void fpg_set_device_format(fpg_values *values, const fpg_format *format) {
#define COUNT(field) add_field(values, #field, "%" PRIu32, format->codec.field);
#define BITS(field) add_field(values, #field, "0x%" PRIX32 "u", format->codec.field);
#define FLAG(field) add_field(values, #field, "true", format->codec.field);
    FPG_CODEC_FIELDS(COUNT, BITS, FLAG)
    fpg_set_flag(values, "is_stochastic", fpg_is_stochastic(format));
    fpg_set_flag(values, "is_integer", fpg_is_integer(format));
    fpg_set_flag(values, "is_binary32", fpg_is_binary32(format));
    fpg_set_flag(values, "takes_decoded_bits", fpg_takes_decoded_bits(format));
}

fpg_status fpg_finish_source(fpg_status status, const char *file, fpg_values *values, char **text) {
    *text = NULL;
    status = status == FPG_OK ? fpg_render(fpg_templates, file, values, text) : status;
    fpg_free_values(values);
    return status;
}

fpg_status fpg_format_source(const fpg_format *format, char **text) {
    fpg_values values = {0};
    fpg_set_text(&values, "name", "%s", format->description.name);
    fpg_set_text(&values, "storage_bits", "%" PRId64, fpg_storage_bits(format));
    fpg_set_text(&values, "kernels_version", "%d", FPG_KERNELS_VERSION);
    const bool has_kernels = !fpg_is_f64(format) && !fpg_is_integer(format);
    fpg_set_flag(&values, "has_kernels", has_kernels);
    fpg_set_device_format(&values, format);
    const fpg_status status = has_kernels ? fpg_set_own_product(&values, format) : FPG_OK;
    return fpg_finish_source(status, "format.cu.in", &values, text);
}

fpg_status fpg_add_formats(fpg_values *values, const fpg_role *roles, size_t count) {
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
    const fpg_role roles[] = {{"from", from}, {"to", to}};
    fpg_values values = {0};
    fpg_set_flag(&values, "source_transposed", transposed);
    return fpg_finish_source(fpg_add_formats(&values, roles, FPG_COUNT(roles)), "cast.cu.in",
                             &values, text);
}
