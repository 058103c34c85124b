#include "cuda/source.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "core/template.h"
#include "cuda/carrier.h"
#include "cuda/gemm_source.h"
#include "cuda/overrides.h"

static fpg_values *add_field(fpg_values *values, const char *list, const char *field) {
    fpg_values *item = fpg_add_item(values, list);
    fpg_set_text(item, "field", "%s", field);
    return item;
}

// With no point, which the caller's locale could turn into a comma.
static void set_float(fpg_values *item, float value) {
    const int last_bit = ilogbf(value) - 23;
    const uint32_t digits = (uint32_t)ldexp(value, -last_bit);
    const int zeros = __builtin_ctz(digits);
    fpg_set_text(item, "value", "0x%" PRIX32 "p%df", digits >> zeros, last_bit + zeros);
}

// Fields start as zero, so only the others are listed.
#define ADD(field, ...)                                                      \
    if (fields->field != 0) {                                                \
        fpg_set_text(add_field(values, list, #field), "value", __VA_ARGS__); \
    }
#define COUNT(field) ADD(field, "%" PRIu32, fields->field)
#define INTEGER(field) ADD(field, "%" PRId32, fields->field)
#define BITS(field) ADD(field, "0x%" PRIX32 "u", fields->field)
#define FLAG(field) ADD(field, "true")
#define CVT(field) ADD(field, "%s", fpg_cvt_name(fields->field))
#define VALUE(field)                                               \
    if (fields->field != 0) {                                      \
        set_float(add_field(values, list, #field), fields->field); \
    }

static void add_codec(fpg_values *values, const char *list, const fpg_codec *fields) {
    FPG_CODEC_FIELDS(COUNT, BITS, FLAG)
}

static void add_shortcuts(fpg_values *values, const char *list, const fpg_shortcuts *fields) {
    FPG_SHORTCUT_FIELDS(CVT, INTEGER, VALUE, FLAG)
}

void fpg_set_device_format(fpg_values *values, const fpg_format *format) {
    const fpg_shortcuts shortcuts = fpg_choose_shortcuts(format);
    add_codec(values, "fields", &format->codec);
    add_shortcuts(values, "shortcuts", &shortcuts);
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

fpg_status fpg_recipe_source(const fpg_cast_recipe *recipe, char **text) {
    const fpg_role roles[] = {
        {"from", recipe->from}, {"through", recipe->through}, {"to", recipe->to}};
    fpg_values values = {0};
    fpg_set_flag(&values, "has_through", recipe->through);
    fpg_set_flag(&values, "transposes", recipe->parts & FPG_CAST_TRANSPOSES);
    fpg_set_flag(&values, "has_source_scale", recipe->parts & FPG_CAST_SOURCE_SCALE);
    fpg_set_flag(&values, "has_through_scale", recipe->parts & FPG_CAST_THROUGH_SCALE);
    fpg_set_flag(&values, "has_destination_scale", recipe->parts & FPG_CAST_DESTINATION_SCALE);
    fpg_set_flag(&values, "has_amax", recipe->parts & FPG_CAST_AMAX);
    return fpg_finish_source(fpg_add_formats(&values, roles, FPG_COUNT(roles)), "cast.cu.in",
                             &values, text);
}
