#include "core/format.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "core/sized.h"
#include "core/table.h"
#include "job.h"

_Static_assert(sizeof(fpg_description) == FPG_NAME_BYTES + 8 * 4 + 4, "padding would be hashed");

#define C_TYPE(type_name, exponent, mantissa)                                                  \
    {                                                                                          \
        .name = #type_name, .exponent_bits = (exponent), .mantissa_bits = (mantissa),          \
        .bias = (1 << ((exponent)-1)) - 1, .storage_bits = 1 + (exponent) + (mantissa),        \
        .saturation = FPG_SATURATE_OFF, .rounding = FPG_ROUND_NEAREST_EVEN, .is_signed = true, \
        .infinity = true, .is_c_type = true                                                    \
    }

static fpg_format c_float = {.description = C_TYPE(f32, 8, 23)};
static const fpg_format c_double = {C_TYPE(f64, 11, 52), .codec = {.storage_bits = 64}};
static fpg_table formats;

static void derive_c_float(void) {
    c_float.codec = fpg_derive_codec(&c_float.description);
    c_float.shortcuts = fpg_derive_cpu_shortcuts(&c_float.codec);
}

const fpg_format *fpg_f32(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, derive_c_float);
    return &c_float;
}

const fpg_format *fpg_f64(void) {
    return &c_double;
}

fpg_status fpg_intern(const fpg_description *description, const fpg_format **format) {
    const fpg_format *found = fpg_table_find(&formats, description, sizeof *description);
    if (!found) {
        const fpg_codec codec = fpg_derive_codec(description);
        const fpg_format fresh = {*description, codec, fpg_derive_cpu_shortcuts(&codec)};
        found = fpg_table_add(&formats, description, sizeof *description, &fresh, sizeof fresh);
    }
    if (!found) {
        return FPG_NO_MEMORY();
    }
    *format = found;
    return FPG_OK;
}

static void keep_first_complaint(void *heard, const char *key, const char *message) {
    (void)key;
    if (!*(bool *)heard) {
        fpg_set_error("spec: %s", message);
        *(bool *)heard = true;
    }
}

fpg_status fpg_float_format(const fpg_float_spec *spec, const fpg_format **format) {
    if (!spec || !format) {
        return FPG_INVALID("%s is NULL", spec ? "format" : "spec");
    }
    fpg_float_spec ours;
    FPG_TRY(fpg_read_sized(spec, &ours, sizeof ours, "spec"));
    fpg_description description;
    bool heard = false;
    if (!fpg_describe(&ours, &description, keep_first_complaint, &heard)) {
        return FPG_INVALID_ARGUMENT;
    }
    return fpg_intern(&description, format);
}

fpg_status fpg_format_with(const fpg_format *format, fpg_rounding rounding,
                           fpg_saturation saturation, const fpg_format **variant) {
    if ((unsigned)rounding > FPG_ROUND_STOCHASTIC) {
        return FPG_INVALID("options: %d is not a rounding mode", (int)rounding);
    }
    if ((unsigned)saturation > FPG_SATURATE_KEEP_INF) {
        return FPG_INVALID("options: %d is not a saturation mode", (int)saturation);
    }
    fpg_description changed = format->description;
    changed.rounding = rounding ? rounding : changed.rounding;
    changed.saturation = saturation ? saturation : changed.saturation;
    if (fpg_is_f64(format) && changed.saturation == FPG_SATURATE_ON) {
        return FPG_FAIL(FPG_UNSUPPORTED, "options: a cast to f64 cannot saturate");
    }
    if (fpg_is_f64(format) || memcmp(&changed, &format->description, sizeof changed) == 0) {
        *variant = format;
        return FPG_OK;
    }
    return fpg_intern(&changed, variant);
}

fpg_status fpg_format_scaled(const fpg_format *format, int exponent, const fpg_format **scaled) {
    fpg_description changed = format->description;
    changed.bias -= exponent;
    return fpg_intern(&changed, scaled);
}

bool fpg_same_encoding(const fpg_description *a, const fpg_description *b) {
    return a->exponent_bits == b->exponent_bits && a->mantissa_bits == b->mantissa_bits &&
           a->bias == b->bias && a->storage_bits == b->storage_bits && a->nan == b->nan &&
           a->lowest_binade == b->lowest_binade && a->is_signed == b->is_signed &&
           a->infinity == b->infinity && a->align_high == b->align_high;
}

bool fpg_is_binary32(const fpg_format *format) {
    return fpg_same_encoding(&format->description, &c_float.description);
}

bool fpg_takes_decoded_bits(const fpg_format *format) {
    return format->description.is_c_type && !fpg_is_f64(format) &&
           format->description.saturation != FPG_SATURATE_ON;
}

fpg_status fpg_format_get_info(const fpg_format *format, fpg_format_info *info) {
    if (!format) {
        return FPG_INVALID("format is NULL");
    }
    const fpg_description *d = &format->description;
    const bool is_f64 = fpg_is_f64(format);
    const fpg_format_info ours = {
        .name = d->name,
        .bits = fpg_width(d),
        .storage_bits = d->storage_bits,
        .max = is_f64 ? DBL_MAX : fpg_code_value(d, format->codec.max_code),
        .min_normal = is_f64 ? DBL_MIN : fpg_code_value(d, fpg_first_normal_code(d)),
        .min_positive = is_f64 ? DBL_TRUE_MIN : fpg_code_value(d, fpg_first_nonzero_code(d)),
        .epsilon = ldexp(1, -d->mantissa_bits),
    };
    return fpg_write_sized(&ours, sizeof ours, info, "info");
}

int64_t fpg_row_bytes(const fpg_format *format, int64_t elements) {
    if (!format || elements < 0 || elements > FPG_MOST_ELEMENTS) {
        return -1;
    }
    return fpg_packed_bytes(elements, fpg_storage_bits(format));
}
