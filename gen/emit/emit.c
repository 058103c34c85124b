#include "emit/emit.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/template.h"
#include "base/text.h"
#include "call/cast.h"
#include "cpu/kernels/dispatch.h"
#include "cuda/gemm/kernels/source.h"
#include "emit/describe.h"
#include "emit/fold.h"
#include "emit/identity.h"
#include "format/keywords.h"

const char *fpg_output_extension(fpg_output_kind kind) {
    static const char *const extensions[] = {"h", "c", "cu"};
    return extensions[kind];
}

// Writes a decimal literal, since C++ before 17 has no hexadecimal floats.
static void set_float(fpg_values *values, const char *name, double value) {
    const fpg_phrase digits = fpg_number_phrase(value);
    fpg_set_text(values, name, value < 0 ? "(%s%sf)" : "%s%sf", digits.text,
                 strpbrk(digits.text, ".e") ? "" : ".0");
}

static void set_enumerator(fpg_values *values, const char *name, const char *word) {
    char upper[32] = "";
    for (size_t i = 0; word[i] && i + 1 < sizeof upper; i++) {
        upper[i] = (char)toupper((unsigned char)word[i]);
    }
    fpg_set_text(values, name, "%s", upper);
}

static void set_spec(fpg_values *values, const fpg_description *d) {
    static const char *const saturations[] = {"default", "off", "on", "keep_inf"};
    fpg_set_text(values, "name", "%s", d->name);
    fpg_set_text(values, "kind", "%s", fpg_word_for(fpg_kind_words, (int)d->kind));
    fpg_set_flag(values, "is_float", d->kind == FPG_FORMAT_FLOAT);
    fpg_set_flag(values, "is_int", d->kind == FPG_FORMAT_INT);
    fpg_set_flag(values, "is_table", d->kind == FPG_FORMAT_TABLE);
    fpg_set_text(values, "bits", "%d", fpg_width(d));
    fpg_set_text(values, "fraction_bits", fpg_fraction_bits(d) < 0 ? "(%d)" : "%d",
                 fpg_fraction_bits(d));
    fpg_set_flag(values, "is_symmetric", d->is_symmetric);
    fpg_set_text(values, "count", "%u", d->lookup ? d->lookup->count : 0);
    for (uint32_t code = 0; d->lookup && code < d->lookup->count; code++) {
        set_float(fpg_add_item(values, "entries"), "entry", fpg_code_value(d, code));
    }
    fpg_set_text(values, "exponent_bits", "%d", d->exponent_bits);
    fpg_set_text(values, "mantissa_bits", "%d", d->mantissa_bits);
    fpg_set_text(values, "storage_bits", "%d", d->storage_bits);
    fpg_set_text(values, "bias", d->bias < 0 ? "(%d)" : "%d", d->bias);
    fpg_set_flag(values, "bias_is_zero", d->bias == 0);
    fpg_set_flag(values, "is_unsigned", !d->is_signed);
    fpg_set_flag(values, "infinity", d->infinity);
    fpg_set_flag(values, "align_high", d->align_high);
    fpg_set_flag(values, "is_stochastic", d->rounding == FPG_ROUND_STOCHASTIC);
    set_enumerator(values, "nan", fpg_word_for(fpg_nan_words, (int)d->nan));
    set_enumerator(values, "lowest_binade",
                   fpg_word_for(fpg_lowest_binade_words, (int)d->lowest_binade));
    set_enumerator(values, "rounding", fpg_word_for(fpg_rounding_words, (int)d->rounding));
    set_enumerator(values, "saturation", saturations[d->saturation]);
}

static void set_scaled_spec(fpg_values *values, const fpg_format *format) {
    const fpg_scaling *s = &format->description.scaling;
    const fpg_format *const parts[] = {s->element, s->scale, s->offset};
    const char *const keys[] = {"element", "scale", s->is_zero_point ? "zero_point" : "offset"};
    for (size_t i = 0; i < FPG_COUNT(parts) && parts[i]; i++) {
        fpg_values *item = fpg_add_item(values, "parts");
        fpg_set_text(item, "part", "%s", keys[i]);
        fpg_set_text(item, "scaled_name", "%s", format->description.name);
        set_spec(item, &parts[i]->description);
    }
    fpg_set_text(values, "name", "%s", format->description.name);
    fpg_set_text(values, "block_rows", s->block_rows == FPG_WHOLE ? "FPG_WHOLE" : "%d",
                 s->block_rows);
    fpg_set_text(values, "block_columns", s->block_columns == FPG_WHOLE ? "FPG_WHOLE" : "%d",
                 s->block_columns);
    set_enumerator(values, "scale_rule", fpg_word_for(fpg_scale_rule_words, (int)s->rule));
    fpg_set_flag(values, "is_delayed", s->rule == FPG_SCALE_DELAYED);
    fpg_set_text(values, "history", "%d", s->history);
    fpg_set_text(values, "margin", "%d", s->margin);
    fpg_set_flag(values, "has_tensor_scale", s->has_tensor_scale);
    fpg_set_flag(values, "has_signed_scale", s->has_signed_scale);
    fpg_set_flag(values, "has_offset", s->offset);
    fpg_set_text(values, "offset_key", "%s", keys[2]);
    fpg_set_text(values, "scaling", "%s", fpg_scaling_phrase(format).text);
}

static fpg_status set_header(fpg_values *values, const fpg_spec *spec) {
    const fpg_format *format = spec->format;
    const fpg_description *d = &format->description;
    fpg_format_info info = {.size = sizeof info};
    FPG_TRY(fpg_format_get_info(format, &info));
    char *description = fpg_comment_text(spec->description ? spec->description : "");
    if (!description) {
        return FPG_NO_MEMORY();
    }
    fpg_set_flag(values, "has_description", *description);
    fpg_set_text(values, "description", "%s", description);
    free(description);
    char *stem = fpg_visible_text(spec->stem);
    if (!stem) {
        return FPG_NO_MEMORY();
    }
    fpg_set_flag(values, "has_origin", *stem && strcmp(stem, d->name) != 0);
    fpg_set_text(values, "origin", "%s", stem);
    free(stem);
    if (fpg_is_scaled(format)) {
        return FPG_OK;
    }
    fpg_set_text(values, "word_bits", "%u", fpg_word_bits(format->codec.storage_bits));
    fpg_set_text(values, "layout", "%s", fpg_layout_phrase(format).text);
    fpg_set_text(values, "specials", "%s", fpg_specials_phrase(format).text);
    fpg_set_text(values, "rounding_word", "%s", fpg_word_for(fpg_rounding_words, (int)d->rounding));
    fpg_set_text(values, "saturation_word", "%s",
                 fpg_word_for(fpg_saturation_words, (int)d->saturation));
    set_float(values, "max", info.max);
    set_float(values, "min_normal", info.min_normal);
    set_float(values, "min_positive", info.min_positive);
    set_float(values, "epsilon", (float)info.epsilon);
    const double most_negative = -(double)format->codec.negative_limit * info.min_positive;
    set_float(values, "lowest",
              d->lookup      ? fpg_code_value(d, 0)
              : d->is_signed ? most_negative
                             : 0);
    fpg_add_table_lines(values, format);
    return fpg_fold(format, values);
}

// NAME.cu's GEMM multiplies the format by its own transpose. It is the mma.sync kernel, with a tile
// that fits every GPU.
static fpg_status set_plain_cuda(fpg_values *values, const fpg_format *format) {
    fpg_gemm_config config = {.kernel_id = FPG_GEMM_MMA};
    FPG_TRY(fpg_choose_exact_mma_types(format, format, FPG_MMA_SYNC_TYPES, &config.mma));
    config.tiling = fpg_mma_tiling(&config.mma, FPG_TILE_M, FPG_NARROW_TILE, FPG_MIN_SHARED_BYTES);
    fpg_set_gemm_config(values, fpg_kernel_of(&config),
                        &(fpg_gemm_call){.params.b.transposed = true}, &config);
    fpg_set_device_format(values, format);
    fpg_set_text(values, "storage_bits", "%" PRId64, fpg_storage_bits(format));
    fpg_set_text(values, "operand", config.mma.a.exponent ? "shifted_" : "device");
    fpg_set_device_format(fpg_add_item(values, "mma_format"), config.mma.a.mma_format);
    if (config.mma.a.exponent) {
        fpg_set_device_format(fpg_add_item(values, "shifted"), config.mma.a.shifted);
    }
    return FPG_OK;
}

static fpg_status set_scaled_cuda(fpg_values *values, const fpg_format *format) {
    const fpg_rule *rule = &format->rule;
    const fpg_format *element = NULL;
    FPG_TRY(fpg_rounded_element(format, &(fpg_cast_options){0}, &element));
    fpg_set_device_format(fpg_add_item(values, "element"), element);
    fpg_set_scaled_format(values, format);
    fpg_set_flag(values, "has_tensor_scale", rule->has_tensor_scale);
    fpg_set_flag(values, "has_small_blocks", rule->block_rows);
    fpg_set_flag(values, "has_per_tensor_scales", rule->has_tensor_scale || !rule->block_rows);
    fpg_set_flag(values, "needs_matrix_range", !rule->block_rows && rule->needs_range);
    fpg_set_flag(values, "has_exact_reciprocals", rule->inverts_exactly && !rule->has_tensor_scale);
    fpg_set_text(values, "scale_place", "%s",
                 fpg_place_name(fpg_default_scale_place(format, true)));
    return FPG_OK;
}

static fpg_status set_identity(fpg_values *values, const fpg_format *format) {
    char prefix[FPG_NAME_BYTES + 8];
    fpg_macro_prefix(format, prefix);
    fpg_set_text(values, "prefix", "%s", prefix);
    uint32_t fingerprint = 0;
    FPG_TRY(fpg_fingerprint(format, &fingerprint));
    fpg_set_text(values, "fingerprint", "%08" PRIX32, fingerprint);
    static const char *const functions[] = {"format", "encode", "decode"};
    for (size_t i = 0; i < (fpg_is_scaled(format) ? 1 : FPG_COUNT(functions)); i++) {
        fpg_set_text(fpg_add_item(values, "functions"), "function", "fpgen_%s_%s",
                     format->description.name, functions[i]);
    }
    return FPG_OK;
}

static fpg_status set_values(fpg_values *values, const fpg_spec *spec, fpg_output_kind kind) {
    FPG_TRY(set_identity(values, spec->format));
    if (kind == FPG_OUTPUT_CU) {
        fpg_set_text(values, "name", "%s", spec->format->description.name);
        fpg_set_text(values, "kernels_version", "%d", FPG_KERNELS_VERSION);
        return (fpg_is_scaled(spec->format) ? set_scaled_cuda : set_plain_cuda)(values,
                                                                                spec->format);
    }
    if (fpg_is_scaled(spec->format)) {
        set_scaled_spec(values, spec->format);
    } else {
        set_spec(values, &spec->format->description);
    }
    fpg_set_text(values, "api_version", "%d", FPG_API_VERSION);
    return kind == FPG_OUTPUT_H ? set_header(values, spec) : FPG_OK;
}

fpg_status fpg_emit(const fpg_spec *spec, fpg_output_kind kind, char **text) {
    static const char *const files[2][FPG_OUTPUT_KINDS] = {
        {"output/format.h.in", "output/format.c.in", "output/format.cu.in"},
        {"output/scaled.h.in", "output/scaled.c.in", "output/scaled.cu.in"}};
    fpg_values values = {0};
    fpg_status status = set_values(&values, spec, kind);
    if (status == FPG_OK) {
        status = fpg_render(fpg_templates, files[fpg_is_scaled(spec->format)][kind], &values, text);
    }
    fpg_free_values(&values);
    return status;
}
