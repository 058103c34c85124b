#include "core/description.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    F32_LOWEST_EXPONENT = -149,
    FARTHEST_BIAS = 500 // far outside binary32, yet every value still fits a double
};

int fpg_width(const fpg_description *d) {
    return d->is_signed + d->exponent_bits + d->mantissa_bits;
}

bool fpg_has_subnormal_binade(const fpg_description *d) {
    // Without a mantissa, a normal binade whose only code is zero is a subnormal one.
    return d->lowest_binade == FPG_LOWEST_SUBNORMAL || d->lowest_binade == FPG_LOWEST_FLUSH ||
           (d->lowest_binade == FPG_LOWEST_NORMAL_WITH_ZERO && d->mantissa_bits == 0);
}

uint32_t fpg_first_normal_code(const fpg_description *d) {
    if (fpg_has_subnormal_binade(d)) {
        return 1u << d->mantissa_bits;
    }
    return d->lowest_binade == FPG_LOWEST_NORMAL_WITH_ZERO;
}

uint32_t fpg_first_nonzero_code(const fpg_description *d) {
    return d->lowest_binade == FPG_LOWEST_SUBNORMAL ? 1 : fpg_first_normal_code(d);
}

int64_t fpg_max_code(const fpg_description *d) {
    const int64_t codes = INT64_C(1) << (d->exponent_bits + d->mantissa_bits);
    const int64_t nans =
        d->nan == FPG_NAN_IEEE ? (INT64_C(1) << d->mantissa_bits) - 1 : d->nan == FPG_NAN_ALL_ONES;
    return codes - nans - d->infinity - 1;
}

// A nonzero code's value, as significand x 2^exponent with an odd significand.
typedef struct {
    uint32_t significand;
    int exponent;
} factored;

static factored factor_code(const fpg_description *d, uint32_t code) {
    const uint32_t leading_bit = 1u << d->mantissa_bits;
    const bool is_subnormal = code < leading_bit && fpg_has_subnormal_binade(d);
    const uint32_t significand = is_subnormal ? code : leading_bit | (code & (leading_bit - 1));
    const int field = is_subnormal ? 1 : (int)(code >> d->mantissa_bits);
    const int zeros = __builtin_ctz(significand);
    return (factored){significand >> zeros, field - d->bias - d->mantissa_bits + zeros};
}

double fpg_code_value(const fpg_description *d, uint32_t code) {
    const factored exact = factor_code(d, code);
    return ldexp(exact.significand, exact.exponent);
}

fpg_span fpg_span_of(const fpg_description *d) {
    // The finest bit and the longest significand belong to the lowest and highest odd codes, so
    // two codes from each end stand for them all.
    const uint32_t first = fpg_first_nonzero_code(d);
    const uint32_t last = (uint32_t)fpg_max_code(d);
    const uint32_t inward = first < last;
    const uint32_t codes[] = {first, first + inward, last - inward, last};
    fpg_span span = {0, INT32_MAX, fpg_code_value(d, last)};
    for (size_t i = 0; i < FPG_COUNT(codes); i++) {
        const factored exact = factor_code(d, codes[i]);
        const int precision = 32 - __builtin_clz(exact.significand);
        if (precision > span.precision) {
            span.precision = precision;
        }
        if (exact.exponent < span.lowest_exponent) {
            span.lowest_exponent = exact.exponent;
        }
    }
    return span;
}

typedef struct {
    fpg_complaint *complain;
    void *listener;
    int faults;
} checker;

FPG_PRINTF(4, 5)
static bool require(checker *c, bool holds, const char *key, const char *format, ...) {
    if (!holds) {
        char message[256];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);
        c->complain(c->listener, key, message);
        c->faults++;
    }
    return holds;
}

static bool require_range(checker *c, const char *key, int value, int least, int most) {
    return require(c, value >= least && value <= most, key, "`%s` must be from %d to %d, not %d",
                   key, least, most, value);
}

static void take_name(checker *c, const char *name, fpg_description *d) {
    static const char word[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    name = name ? name : "";
    const size_t length = strlen(name);
    const bool is_identifier = length > 0 && strspn(name, word) == length && name[0] > '9';
    if (require(c, is_identifier, "name",
                "the name must be a C identifier: letters, digits and `_`, with no digit first") &&
        require(c, length < FPG_NAME_BYTES, "name", "the name is longer than %d characters",
                FPG_NAME_BYTES - 1)) {
        memcpy(d->name, name, length);
    }
}

static bool check_ranges(checker *c, const fpg_float_spec *spec) {
    const int earlier = c->faults;
    require_range(c, "exponent_bits", spec->exponent_bits, 1, 8);
    require_range(c, "mantissa_bits", spec->mantissa_bits, 0, 23);
    require_range(c, "nan", (int)spec->nan, 0, FPG_NAN_NONE);
    require_range(c, "lowest_binade", (int)spec->lowest_binade, 0, FPG_LOWEST_NORMAL_WITH_ZERO);
    require_range(c, "saturation", (int)spec->saturation, 0, FPG_SATURATE_KEEP_INF);
    require_range(c, "rounding", (int)spec->rounding, 0, FPG_ROUND_STOCHASTIC);
    require(c, spec->bias >= -FARTHEST_BIAS && spec->bias <= FARTHEST_BIAS, "bias",
            "a bias of %d gives values that binary32 cannot hold", spec->bias);
    require(c, !spec->bias_is_zero || spec->bias == 0, "bias",
            "`bias_is_zero` is set, but `bias` is %d", spec->bias);
    require(c, spec->reserved == 0, "reserved", "`reserved` must be 0");
    return c->faults == earlier;
}

static void check_storage(checker *c, const fpg_description *d) {
    const int width = fpg_width(d);
    const int bits = d->storage_bits;
    if (bits != width && require(c, bits >= width, "storage_bits",
                                 "%d bits of storage cannot hold a %d-bit format", bits, width)) {
        require(c, bits == 8 || bits == 16 || bits == 32, "storage_bits",
                "`storage_bits` must be the format's width (%d), or 8, 16 or 32, not %d", width,
                bits);
    }
}

static void check_values(checker *c, const fpg_description *d) {
    if (d->nan == FPG_NAN_NEGATIVE_ZERO) {
        require(c, d->is_signed, "nan", "`nan: negative_zero` needs a sign bit");
        require(c, d->lowest_binade != FPG_LOWEST_NORMAL, "nan",
                "`nan: negative_zero` needs a zero, and `lowest_binade: normal` has none");
    }
    if (!require(c, d->nan != FPG_NAN_IEEE || d->mantissa_bits > 0, "nan",
                 "`nan: ieee`, the default, needs a mantissa bit to tell NaN from Inf; "
                 "choose `all_ones` or `none`") ||
        !require(c, fpg_max_code(d) >= fpg_first_normal_code(d), "exponent_bits",
                 "the format has no finite normal value: NaN and Inf take every code for one")) {
        return;
    }
    const fpg_span span = fpg_span_of(d);
    require(c, span.max <= FLT_MAX, "bias",
            "the largest value, %.9g, is beyond binary32; raise `bias` to at least %d", span.max,
            d->bias + ilogb(span.max) - (FLT_MAX_EXP - 1));
    require(c, span.lowest_exponent >= F32_LOWEST_EXPONENT, "bias",
            "the finest step, 2^%d, is below binary32's 2^%d; lower `bias` to at most %d",
            span.lowest_exponent, F32_LOWEST_EXPONENT,
            d->bias + span.lowest_exponent - F32_LOWEST_EXPONENT);
}

bool fpg_describe(const fpg_float_spec *spec, fpg_description *d, fpg_complaint *complain,
                  void *listener) {
    checker c = {complain, listener, 0};
    memset(d, 0, sizeof *d);
    take_name(&c, spec->name, d);
    if (!check_ranges(&c, spec)) {
        return false;
    }
    d->exponent_bits = spec->exponent_bits;
    d->mantissa_bits = spec->mantissa_bits;
    d->bias = spec->bias || spec->bias_is_zero ? spec->bias : (1 << (spec->exponent_bits - 1)) - 1;
    d->nan = spec->nan;
    d->lowest_binade = spec->lowest_binade;
    d->saturation = spec->saturation ? spec->saturation : FPG_SATURATE_OFF;
    d->rounding = spec->rounding ? spec->rounding : FPG_ROUND_NEAREST_EVEN;
    d->is_signed = !spec->is_unsigned;
    d->infinity = spec->infinity || spec->nan == FPG_NAN_IEEE;
    d->storage_bits = spec->storage_bits ? spec->storage_bits : fpg_width(d);
    d->align_high = spec->align_high && d->storage_bits > fpg_width(d);
    check_storage(&c, d);
    check_values(&c, d);
    return c.faults == 0;
}
