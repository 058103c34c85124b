// A format's description: a spec with its defaults filled in, and the arithmetic on it.
#pragma once

#include <fpgen/fpgen.h>

#include "core/error.h"

enum {
    FPG_NAME_BYTES = 64
};

// Has no padding, so that descriptions can be compared and hashed as bytes.
typedef struct fpg_description {
    char name[FPG_NAME_BYTES];
    int32_t exponent_bits;
    int32_t mantissa_bits;
    int32_t bias;
    int32_t storage_bits;
    fpg_nan nan;
    fpg_lowest_binade lowest_binade;
    fpg_saturation saturation;
    fpg_rounding rounding;
    bool is_signed;
    bool infinity;
    bool align_high;
    bool is_c_type; // float or double, whose NaN is the one that decoding gives
} fpg_description;

// Hears of each fault in a spec, with the spec key that is most to blame.
typedef void fpg_complaint(void *listener, const char *key, const char *message);

// Fills in the defaults. Returns false after reporting every independent fault.
FPG_PRIVATE_API bool fpg_describe(const fpg_float_spec *spec, fpg_description *description,
                                  fpg_complaint *complain, void *listener);

int fpg_width(const fpg_description *d);

// Codes without their sign. The first normal code is the lowest whose value is normal.
uint32_t fpg_first_nonzero_code(const fpg_description *d);
uint32_t fpg_first_normal_code(const fpg_description *d);
int64_t fpg_max_code(const fpg_description *d); // negative if nothing is finite

bool fpg_has_subnormal_binade(const fpg_description *d);

// A nonzero code's value.
double fpg_code_value(const fpg_description *d, uint32_t code);

// What a type must offer to hold every finite value of a format.
typedef struct fpg_span {
    int precision;       // significant bits
    int lowest_exponent; // of the lowest bit that is ever set
    double max;
} fpg_span;

fpg_span fpg_span_of(const fpg_description *d);
