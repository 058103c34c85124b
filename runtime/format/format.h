// The format handle, and the variants of a format that calls need.
//
// Handles are interned: one description has one handle, which lives until the process ends. A
// call's rounding mode becomes a variant of its format, so no code below the API takes a mode.
#pragma once

#include "format/codec.h"
#include "format/fast_path.h"
#include "format/rule.h"

// Keeps every count of bits or bytes inside an int64_t.
#define FPG_MAX_ELEMENTS (INT64_C(1) << 56)

// A hash that is equal for formats that encode alike: those whose specs differ only in their names,
// and also the spec fp32 and C's float. It is valid within one process, and zero for C's double.
typedef struct fpg_encoding_id {
    uint64_t low, high;
} fpg_encoding_id;

struct fpg_format {
    fpg_description description;
    fpg_encoding_id encoding_id;
    fpg_codec codec; // for double, only storage_bits is set
    fpg_cpu_fast_paths fast_paths;
    fpg_rule rule; // a scaled format has this instead of the previous two
    bool is_binary32;
};

// Returns the one handle for a description, which must already have been checked.
fpg_status fpg_intern(const fpg_description *description, const fpg_format **format);

// The next four functions make variants of a format that is not scaled.

// The variant has a call's rounding and saturation. The default modes keep the format's own.
fpg_status fpg_format_with(const fpg_format *format, fpg_rounding rounding,
                           fpg_saturation saturation, const fpg_format **variant);

// In the variant each code is worth 2^exponent times as much. binary32 must hold the new values.
fpg_status fpg_format_shifted(const fpg_format *format, int exponent, const fpg_format **shifted);

// In the variant each code takes the low bits of a word of `bits`, which is at least its storage.
fpg_status fpg_format_in_words(const fpg_format *format, int bits, const fpg_format **widened);

// A cast from the format to this variant changes no value, not even Inf or the most negative int.
fpg_status fpg_format_for_copies(const fpg_format *format, const fpg_format **lossless);

// The variant of a scaled format that chooses its scales by another rule, and stores them alike.
// FPG_SCALE_DEFAULT keeps any format as it is. It refuses a rule that does not suit the format.
fpg_status fpg_format_with_rule(const fpg_format *format, fpg_scale_rule rule,
                                const fpg_format **variant);

// The format to compile into a kernel that only reads `format`, which may be NULL. The spec fp32
// becomes C's float, as an element or as a scale, because the two differ only when written.
const fpg_format *fpg_as_input(const fpg_format *format);

// Whether the two are the same to a plan, a history and the kernel cache. Either may be NULL.
static inline bool fpg_encode_alike(const fpg_format *a, const fpg_format *b) {
    return a == b || (a && b && a->encoding_id.low == b->encoding_id.low &&
                      a->encoding_id.high == b->encoding_id.high);
}

static inline int64_t fpg_storage_bits(const fpg_format *format) {
    return format->description.storage_bits;
}

static inline bool fpg_is_f64(const fpg_format *format) {
    return format->description.storage_bits == 64;
}

static inline bool fpg_is_scaled(const fpg_format *format) {
    return format->description.kind == FPG_FORMAT_SCALED;
}

// A scaled format's element format. Any other format is its own element.
static inline const fpg_format *fpg_element_of(const fpg_format *format) {
    return fpg_is_scaled(format) ? format->description.scaling.element : format;
}

static inline const fpg_format *fpg_scale_of(const fpg_format *scaled) {
    return scaled->description.scaling.scale;
}

// The format of each block's zero point or offset, or NULL if the format has neither.
static inline const fpg_format *fpg_offset_of(const fpg_format *format) {
    return format->description.scaling.offset;
}

static inline int64_t fpg_scale_word_bytes(const fpg_format *scaled) {
    return fpg_storage_bits(fpg_scale_of(scaled)) / 8;
}

// A block's entry in the matrix of scales is its scale, and then any zero point or offset.
static inline int64_t fpg_scale_entry_bytes(const fpg_format *scaled) {
    return fpg_scale_word_bytes(scaled) * (fpg_offset_of(scaled) ? 2 : 1);
}

// Returns the format if it is scaled, and otherwise NULL.
static inline const fpg_format *fpg_if_scaled(const fpg_format *format) {
    return format && fpg_is_scaled(format) ? format : NULL;
}

static inline bool fpg_is_stochastic(const fpg_format *format) {
    return format->description.rounding == FPG_ROUND_STOCHASTIC;
}

// Whether a stored word is already a float, so that a cast from the format need not decode it.
static inline bool fpg_is_binary32(const fpg_format *format) {
    return format->is_binary32;
}

// Whether a decoded float is already a stored word, so that a cast to the format need not round it.
bool fpg_takes_decoded_bits(const fpg_format *format);
