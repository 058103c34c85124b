// The format handle.
#pragma once

#include "codec.h"
#include "core/description.h"
#include "core/shortcuts.h"

// Keeps every count of bits or bytes inside an int64_t.
#define FPG_MOST_ELEMENTS (INT64_C(1) << 56)

struct fpg_format {
    fpg_description description;
    fpg_codec codec; // for double, only storage_bits is set
    fpg_cpu_shortcuts shortcuts;
};

fpg_codec fpg_derive_codec(const fpg_description *d);

// The one handle for a checked description.
fpg_status fpg_intern(const fpg_description *description, const fpg_format **format);

// The same codes under a call's rounding and saturation.
fpg_status fpg_format_with(const fpg_format *format, fpg_rounding rounding,
                           fpg_saturation saturation, const fpg_format **variant);

// The same codes, each worth 2^exponent times as much. binary32 must hold them.
fpg_status fpg_format_scaled(const fpg_format *format, int exponent, const fpg_format **scaled);

// Whether each word has the same value in both.
bool fpg_same_encoding(const fpg_description *a, const fpg_description *b);

static inline int64_t fpg_storage_bits(const fpg_format *format) {
    return format->description.storage_bits;
}

static inline bool fpg_is_f64(const fpg_format *format) {
    return format->description.storage_bits == 64;
}

static inline bool fpg_is_stochastic(const fpg_format *format) {
    return format->description.rounding == FPG_ROUND_STOCHASTIC;
}

// Whether a word is a float as it stands, and needs no decoding before it is rounded.
bool fpg_is_binary32(const fpg_format *format);

// Whether a decoded value is this format's word as it stands, and needs no rounding.
bool fpg_takes_decoded_bits(const fpg_format *format);
