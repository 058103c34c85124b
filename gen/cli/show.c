// fpgen show: rounds numbers to codes, decodes codes, and explains each result.
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analyze/explain.h"
#include "call/cast.h"
#include "cli/listing.h"
#include "verify/reference.h"

static const fpg_column columns[] = {
    {"input", "input", FPG_CELL_NUMERAL, 0},
    {"code", "code", FPG_CELL_TEXT, 0},
    {"fields", "bits", FPG_CELL_TEXT, 0},
    {"sign", NULL, FPG_CELL_NUMBER, 1},
    {"exponent", NULL, FPG_CELL_NUMBER, 10},
    {"mantissa", NULL, FPG_CELL_NUMBER, 10},
    {"meaning", "meaning", FPG_CELL_TEXT, 0},
    {"scale", "scale", FPG_CELL_NUMBER, 9},
    {"zero_point", "zero point", FPG_CELL_NUMBER, 9},
    {"offset", "offset", FPG_CELL_NUMBER, 9},
    {"value", NULL, FPG_CELL_NUMBER, 17},
    {"exact", "value", FPG_CELL_NUMERAL, 0},
    {"error", "error", FPG_CELL_NUMBER, 6},
    {"relative_error", "relative error", FPG_CELL_NUMBER, 3},
    {"below", "below", FPG_CELL_NUMBER, 9},
    {"below_code", "  its code", FPG_CELL_TEXT, 0},
    {"above", "above", FPG_CELL_NUMBER, 9},
    {"above_code", "  its code", FPG_CELL_TEXT, 0},
    {"reason", "reason", FPG_CELL_TEXT, 0},
    {0},
};

typedef struct {
    const char *text;
    bool is_code;
    double x; // the number to round; in a scaled format, it is already in the element's units
    uint32_t word;
    double value;
    float scale, zero_point, offset; // an element e is worth (e - zero_point) x scale + offset
} input;

typedef struct {
    const fpg_format *format, *element;
    fpg_cast_options options;
    input *inputs;
    size_t count;
} showing;

static fpg_exit read_code(const showing *s, input *in, int base) {
    const char *digits = in->text + 2;
    errno = 0;
    const unsigned long long word = strtoull(digits, NULL, base);
    if (!*digits || digits[strspn(digits, base == 2 ? "01" : "0123456789abcdefABCDEF")]) {
        return fpg_failure("`%s` is not a code in base %d", in->text, base);
    }
    if (errno || word >> fpg_storage_bits(s->element)) {
        return fpg_failure("the code %s does not fit the %d bits of %s", in->text,
                           (int)fpg_storage_bits(s->element), s->format->description.name);
    }
    in->is_code = true;
    in->word = (uint32_t)word;
    return FPG_EXIT_OK;
}

static fpg_exit read_input(const showing *s, input *in) {
    const int prefix = in->text[0] == '0' ? tolower((unsigned char)in->text[1]) : 0;
    if (prefix == 'b' || (prefix == 'x' && !strpbrk(in->text, ".pP"))) {
        return read_code(s, in, prefix == 'b' ? 2 : 16);
    }
    return fpg_read_number(in->text, &in->x)
               ? FPG_EXIT_OK
               : fpg_failure("`%s` is neither a number, such as 3.14, nor a code, such as 0x42",
                             in->text);
}

static fpg_status round_each(showing *s) {
    for (size_t i = 0; i < s->count; i++) {
        input *in = &s->inputs[i];
        const fpg_tensor from = fpg_matrix(FPG_CPU, &in->x, fpg_f64(), 1, 1);
        const fpg_tensor to = fpg_matrix(FPG_CPU, &in->word, s->format, 1, 1);
        s->options.offset = i;
        FPG_TRY(in->is_code ? FPG_OK : fpg_cast(&from, &to, &s->options));
    }
    return FPG_OK;
}

// Reads a block's entry in the scales, and brings the input to the element's units as a cast does.
static void apply_block(const fpg_format *format, const uint8_t *entry, float tensor_scale,
                        input *in) {
    const fpg_format *offset = fpg_offset_of(format);
    const int64_t bits = 8 * fpg_scale_word_bytes(format);
    const uint64_t word = fpg_reference_load(entry, 0, bits);
    in->scale = (float)fpg_reference_value(fpg_scale_of(format), word) * tensor_scale;
    if (offset) {
        const float second = (float)fpg_reference_value(offset, fpg_reference_load(entry, 1, bits));
        in->zero_point = format->rule.is_zero_point ? second : 0;
        in->offset = format->rule.is_zero_point ? 0 : second * tensor_scale;
    }
    const float divisor = copysignf(fmaxf(fabsf(in->scale), 0x1p-149F), in->scale);
    const float quotient = ((float)in->x - in->offset) / divisor;
    in->x = format->rule.is_zero_point ? quotient + in->zero_point : quotient;
}

// Quantises the inputs as one row of a scaled format. `buffer` holds five zeroed 32-bit words for
// each input: the arrays of the inputs, the codes and the dequantised values, and then the scales.
static fpg_status round_row(showing *s, float *buffer) {
    const int64_t count = (int64_t)s->count;
    const uint8_t *words = (uint8_t *)(buffer + count);
    const uint8_t *scales = (uint8_t *)(buffer + 3 * count);
    float *values = buffer + 2 * count;
    float tensor_scale = 1;
    for (int64_t i = 0; i < count; i++) {
        buffer[i] = (float)s->inputs[i].x;
    }
    const fpg_tensor from = fpg_matrix(FPG_CPU, buffer, fpg_f32(), 1, count);
    const fpg_tensor back = fpg_matrix(FPG_CPU, values, fpg_f32(), 1, count);
    fpg_tensor to = fpg_scaled_matrix(FPG_CPU, words, scales, s->format, 1, count);
    to.scale = s->format->rule.has_tensor_scale ? &tensor_scale : NULL;
    FPG_TRY(fpg_cast(&from, &to, &s->options));
    FPG_TRY(fpg_cast(&to, &back, NULL));
    const int64_t block = s->format->rule.block_columns ? s->format->rule.block_columns : count;
    for (int64_t i = 0; i < count; i++) {
        input *in = &s->inputs[i];
        if (!in->is_code) {
            apply_block(s->format, scales + i / block * fpg_scale_entry_bytes(s->format),
                        tensor_scale, in);
            in->word = (uint32_t)fpg_reference_load(words, i, fpg_storage_bits(s->element));
            in->value = values[i];
        }
    }
    return FPG_OK;
}

static fpg_status round_inputs(showing *s) {
    const bool is_scaled = fpg_is_scaled(s->format);
    float *buffer = calloc(5 * s->count + 1, sizeof *buffer);
    const fpg_status status = !buffer     ? FPG_NO_MEMORY()
                              : is_scaled ? round_row(s, buffer)
                                          : round_each(s);
    free(buffer);
    for (input *in = s->inputs; in < s->inputs + s->count; in++) {
        if (in->is_code || !is_scaled) {
            in->value = fpg_reference_value(s->element, in->word);
            in->x = in->is_code ? in->value : in->x;
            in->scale = 1;
        }
    }
    return status;
}

static void add_neighbour(json_t *record, const char *key, const showing *s, const input *in,
                          fpg_neighbour n) {
    if (n.exists && !isnan(in->scale)) {
        const float product =
            (float)fpg_reference_times((float)n.value - in->zero_point, &in->scale);
        json_object_set_new(record, key,
                            fpg_number_cell(in->offset != 0 ? product + in->offset : product));
        json_object_set_new(record, fpg_phrase_of("%s_code", key).text,
                            json_string(fpg_word_phrase(s->element, n.word).text));
    }
}

static void add_rounding(json_t *record, const showing *s, const input *in) {
    const long double typed = strtold(in->text, NULL);
    const long double error = in->value - typed;
    if (isfinite(error)) {
        json_object_set_new(record, "error", fpg_number_cell((double)error));
    }
    if (isfinite(error) && typed != 0) {
        json_object_set_new(record, "relative_error",
                            fpg_number_cell((double)fabsl(error / typed)));
    }
    const fpg_phrase why =
        fpg_rounding_phrase(s->element, in->x, fpg_reference_value(s->element, in->word));
    if (!fpg_is_scaled(s->format)) {
        json_object_set_new(record, "reason", json_string(why.text));
        return;
    }
    json_object_set_new(record, "scale", fpg_number_cell(in->scale));
    const fpg_rule *rule = &s->format->rule;
    if (rule->has_offset) {
        json_object_set_new(record, rule->is_zero_point ? "zero_point" : "offset",
                            fpg_number_cell(rule->is_zero_point ? in->zero_point : in->offset));
    }
    const char *steps = !rule->has_offset     ? "over the scale"
                        : rule->is_zero_point ? "over the scale, plus the zero point,"
                                              : "less the offset, over the scale,";
    json_object_set_new(
        record, "reason",
        isnan(in->scale)
            ? json_string("a NaN or Inf in the block makes its scale NaN")
            : json_sprintf("%s it is %.9g; %s%s", steps, in->x,
                           in->scale < 0 ? "among the elements, whose order the scale reverses: "
                                         : "",
                           why.text));
}

static json_t *describe(const void *context, size_t index) {
    const showing *s = context;
    const input *in = &s->inputs[index];
    json_t *record = json_pack("{so ss ss ss so ss}", "input", fpg_text_cell(in->text), "code",
                               fpg_word_phrase(s->element, in->word).text, "fields",
                               fpg_fields_phrase(s->element, in->word).text, "meaning",
                               fpg_decoding_phrase(s->element, in->word).text, "value",
                               fpg_number_cell(in->value), "exact",
                               isnan(in->value) ? "nan" : fpg_phrase_of("%.150g", in->value).text);
    if (s->element->description.kind == FPG_FORMAT_FLOAT) {
        const fpg_fields f = fpg_fields_of(s->element, in->word);
        json_object_update_new(record, json_pack("{si si si}", "sign", (int)f.sign, "exponent",
                                                 (int)f.exponent, "mantissa", (int)f.mantissa));
    }
    const fpg_neighbour lower = fpg_value_below(s->element, in->x);
    const fpg_neighbour higher = fpg_value_above(s->element, in->x);
    add_neighbour(record, "below", s, in, in->scale < 0 ? higher : lower);
    add_neighbour(record, "above", s, in, in->scale < 0 ? lower : higher);
    if (!in->is_code) {
        add_rounding(record, s, in);
    }
    return record;
}

static fpg_exit show(showing *s, const char *name, fpg_style style) {
    if (!fpg_load_format(name, &s->format)) {
        return FPG_EXIT_FAILED;
    }
    if (fpg_rounded_element(s->format, &s->options, &s->element) != FPG_OK) {
        return fpg_failure("%s", fpg_last_error());
    }
    for (size_t i = 0; i < s->count; i++) {
        if (read_input(s, &s->inputs[i]) != FPG_EXIT_OK) {
            return FPG_EXIT_FAILED;
        }
    }
    if (round_inputs(s) != FPG_OK) {
        return fpg_failure("%s", fpg_last_error());
    }
    return fpg_print_listing(&(fpg_listing){columns, s->count, describe, s, 1}, style);
}

static fpg_exit run(const fpg_arguments *a) {
    if (a->operand_count < 2) {
        return fpg_usage_error("name a format and a value, as in `fpgen show fp16 3.14`");
    }
    showing s = {.options = fpg_modes_of(a), .count = (size_t)a->operand_count - 1};
    s.options.offset_counter = FPG_ZERO_COUNTER;
    s.inputs = calloc(s.count, sizeof *s.inputs);
    if (!s.inputs) {
        return fpg_failure("out of memory");
    }
    for (size_t i = 0; i < s.count; i++) {
        s.inputs[i].text = a->operands[i + 1];
    }
    const fpg_exit status = show(&s, a->operands[0], fpg_style_of(a));
    free(s.inputs);
    return status;
}

const fpg_verb fpg_show_verb = {
    .name = "show",
    .operands = "FORMAT VALUE...",
    .summary = "Round numbers or decode codes, and say why.",
    .description =
        "Round each number, and show its code, its exact value, the error, the neighbours and the "
        "reason. A VALUE is a number (3.14, -1e-9, 0x1.8p3, inf, nan), or a code to decode "
        "(0x4248, 0b0111). In a scaled format the numbers form one row, and share its scales.",
    .example = "fp16 3.14 65520 0x0001",
    .options = {&fpg_rounding_option, &fpg_saturation_option, &fpg_scale_rule_option,
                &fpg_csv_option, &fpg_json_option},
    .run = run,
    .takes_negative_numbers = true,
};
