// Checks a `scaled` spec, and turns it into a description.
#include "format/checker.h"
#include "format/format.h"
#include "fpgen/kernels/params/kernel_params.h"

enum {
    MAX_BLOCK_SIDE = 1 << 16,
    DEFAULT_HISTORY = 1024,
    MAX_HISTORY = 1 << 16,
    MAX_MARGIN = 64,
    MIN_AUTOFLEX_BITS = 10 // with fewer, Autoflex's headroom of 200 steps never lets a scale fall
};

static bool check_part(fpg_checker *c, const char *key, const fpg_format *part) {
    return fpg_require(c, part, key, "`%s` is NULL", key) &&
           fpg_require(c, !fpg_is_scaled(part), key,
                       "`%s` must be a float, an int or a table, and `%s` is scaled itself", key,
                       part->description.name) &&
           fpg_require(c, !fpg_is_f64(part), key, "`%s` cannot be f64", key);
}

static void check_block(fpg_checker *c, int rows, int columns) {
    if (columns == FPG_WHOLE && (rows == 1 || rows == FPG_WHOLE)) {
        return;
    }
    const int wrong = rows < 1 || rows > MAX_BLOCK_SIDE ? rows : columns;
    fpg_require(c, wrong >= 1 && wrong <= MAX_BLOCK_SIDE, "block",
                "a side of a block must be from 1 to %d elements, not %d", MAX_BLOCK_SIDE, wrong);
}

static void check_history(fpg_checker *c, const fpg_scaled_spec *spec) {
    if (spec->scale_rule == FPG_SCALE_DELAYED) {
        fpg_require_range(c, "history", spec->history ? spec->history : 1, 1, MAX_HISTORY);
        fpg_require_range(c, "margin", spec->margin, -MAX_MARGIN, MAX_MARGIN);
    } else {
        fpg_require(c, !spec->history, "history", "`history` is for `scale_rule: delayed` only");
        fpg_require(c, !spec->margin, "margin", "`margin` is for `scale_rule: delayed` only");
    }
    if (spec->scale_rule == FPG_SCALE_DELAYED || spec->scale_rule == FPG_SCALE_AUTOFLEX) {
        fpg_require(c, spec->block_rows == FPG_WHOLE, "block",
                    "a rule with a history follows one scale, so it needs `block: tensor`");
    }
    fpg_require(c, !spec->tensor_scale || spec->block_rows != FPG_WHOLE, "tensor_scale",
                "`block: tensor` has one scale already, so it takes no `tensor_scale`");
}

static void check_rule(fpg_checker *c, fpg_scale_rule rule, const fpg_description *element) {
    fpg_require(c, rule != FPG_SCALE_EVEN || element->kind == FPG_FORMAT_FLOAT, "scale_rule",
                "`scale_rule: even` needs a float element, and `%s` is none", element->name);
    fpg_require(c,
                rule != FPG_SCALE_AUTOFLEX ||
                    (element->kind == FPG_FORMAT_INT && element->storage_bits >= MIN_AUTOFLEX_BITS),
                "scale_rule", "`scale_rule: autoflex` needs an int element of at least %d bits",
                MIN_AUTOFLEX_BITS);
}

static void check_offset(fpg_checker *c, const fpg_scaled_spec *spec) {
    fpg_require(c, !spec->zero_point || !spec->offset, "offset",
                "a block has a `zero_point` or an `offset`, but not both");
    if (spec->zero_point) {
        check_part(c, "zero_point", spec->zero_point);
    }
    if (spec->offset) {
        check_part(c, "offset", spec->offset);
    }
}

// The format of a scale or an offset as it is stored. Each has a word of 8, 16 or 32 bits to
// itself, so that threads never share a byte, and is never rounded stochastically. NULL if out of
// memory.
static const fpg_format *as_stored(const fpg_format *scale, int bits) {
    const fpg_rounding unseeded =
        fpg_is_stochastic(scale) ? FPG_ROUND_NEAREST_EVEN : FPG_ROUND_DEFAULT;
    return fpg_format_with(scale, unseeded, FPG_SATURATE_DEFAULT, &scale) == FPG_OK &&
                   fpg_format_in_words(scale, bits, &scale) == FPG_OK
               ? scale
               : NULL;
}

void fpg_describe_scaled(fpg_checker *c, const fpg_scaled_spec *spec, fpg_description *d) {
    fpg_start_description(c, spec->name, FPG_FORMAT_SCALED, d);
    fpg_require_range(c, "scale_rule", (int)spec->scale_rule, 0, FPG_SCALE_MEAN);
    check_block(c, spec->block_rows, spec->block_columns);
    check_history(c, spec);
    check_offset(c, spec);
    if (check_part(c, "element", spec->element)) {
        check_rule(c, spec->scale_rule, &spec->element->description);
    }
    if (check_part(c, "scale", spec->scale)) {
        fpg_require(c, fpg_min_positive(&spec->scale->description) > 0, "scale",
                    "a scale must have a positive value");
    }
    if (c->faults) {
        return;
    }
    const fpg_scale_rule usual =
        fpg_has_only_powers_of_two(&spec->scale->description) ? FPG_SCALE_FLOOR : FPG_SCALE_AMAX;
    const bool is_delayed = spec->scale_rule == FPG_SCALE_DELAYED;
    const fpg_format *offset = spec->zero_point ? spec->zero_point : spec->offset;
    const int64_t widest =
        fpg_larger(fpg_storage_bits(spec->scale), offset ? fpg_storage_bits(offset) : 0);
    const int word_bits = (int)fpg_word_bits((uint32_t)widest);
    d->storage_bits = spec->element->description.storage_bits;
    d->scaling = (fpg_scaling){
        .element = spec->element,
        .scale = as_stored(spec->scale, word_bits),
        .offset = offset ? as_stored(offset, word_bits) : NULL,
        .block_rows = spec->block_rows,
        .block_columns = spec->block_columns,
        .rule = spec->scale_rule ? spec->scale_rule : usual,
        .history = is_delayed && !spec->history ? DEFAULT_HISTORY : spec->history,
        .margin = spec->margin,
        .has_tensor_scale = spec->tensor_scale,
        .has_signed_scale = spec->signed_scale,
        .is_zero_point = spec->zero_point != NULL,
    };
    fpg_require(c, d->scaling.scale && !d->scaling.offset == !offset, "scale", "out of memory");
}
