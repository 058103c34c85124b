#include "spec/keys.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "spec/document.h"
#include "spec/keywords.h"
#include "spec/names.h"
#include "spec/suggest.h"

enum {
    CHOICES_BYTES = 200
};

typedef enum {
    NAME,
    DESCRIPTION,
    KIND,
    EXPONENT_BITS,
    MANTISSA_BITS,
    SIGNED,
    BIAS,
    NAN_CODES,
    HAS_INFINITY,
    LOWEST_BINADE,
    SATURATION,
    ROUNDING,
    STORAGE_BITS,
    ALIGN,
    KEY_COUNT
} key;

// A key without words takes an integer, or else text.
static const struct {
    const char *name;
    const fpg_keyword *words;
    bool shapes_values; // without it, nothing can be said about the format's values
} known[KEY_COUNT] = {
    [NAME] = {"name", NULL, false},
    [DESCRIPTION] = {"description", NULL, false},
    [KIND] = {"kind", fpg_kind_words, true},
    [EXPONENT_BITS] = {"exponent_bits", NULL, true},
    [MANTISSA_BITS] = {"mantissa_bits", NULL, true},
    [SIGNED] = {"signed", fpg_boolean_words, true},
    [BIAS] = {"bias", NULL, true},
    [NAN_CODES] = {"nan", fpg_nan_words, true},
    [HAS_INFINITY] = {"infinity", fpg_boolean_words, true},
    [LOWEST_BINADE] = {"lowest_binade", fpg_lowest_binade_words, true},
    [SATURATION] = {"saturation", fpg_saturation_words, false},
    [ROUNDING] = {"rounding", fpg_rounding_words, false},
    [STORAGE_BITS] = {"storage_bits", NULL, false},
    [ALIGN] = {"align", fpg_align_words, false},
};

typedef struct {
    bool is_given, is_valid, is_misspelt;
    int value;
    fpg_mark mark;
} setting;

typedef struct {
    fpg_report *report;
    fpg_keys *keys;
    setting settings[KEY_COUNT];
    bool knows_values;
} reader;

static key find_key(const char *name) {
    key k = 0;
    while (k < KEY_COUNT && strcasecmp(known[k].name, name) != 0) {
        k++;
    }
    return k;
}

static void add_choice(char choices[CHOICES_BYTES], const char *choice) {
    const size_t used = strlen(choices);
    snprintf(choices + used, CHOICES_BYTES - used, "%s`%s`", used ? ", " : "", choice);
}

static void report_unknown_key(reader *r, const fpg_entry *entry) {
    fpg_suggestion suggestion = {.typed = entry->key};
    char choices[CHOICES_BYTES] = "";
    for (key k = 0; k < KEY_COUNT; k++) {
        add_choice(choices, known[k].name);
        fpg_offer(&suggestion, known[k].name);
    }
    fpg_fault *fault = fpg_add_fault(r->report, entry->key_mark, "unknown key `%.60s`", entry->key);
    if (suggestion.best) {
        fpg_add_help(fault, "did you mean `%s`?", suggestion.best);
        r->settings[find_key(suggestion.best)].is_misspelt = true;
    } else {
        fpg_add_help(fault, "the keys are %s", choices);
    }
}

static bool read_word(reader *r, key k, const fpg_entry *entry) {
    fpg_suggestion suggestion = {.typed = entry->value};
    char choices[CHOICES_BYTES] = "";
    for (const fpg_keyword *word = known[k].words; word->word; word++) {
        if (strcasecmp(word->word, entry->value) == 0) {
            r->settings[k].value = word->value;
            return true;
        }
        if (fpg_word_for(known[k].words, word->value) == word->word) {
            add_choice(choices, word->word);
            fpg_offer(&suggestion, word->word);
        }
    }
    fpg_fault *fault =
        fpg_add_fault(r->report, entry->value_mark, "`%s` takes %s%s, not `%.60s`", known[k].name,
                      strchr(choices, ',') ? "one of " : "only ", choices, entry->value);
    if (suggestion.best) {
        fpg_add_help(fault, "did you mean `%s`?", suggestion.best);
    }
    return false;
}

// A leading zero does not mean octal.
static bool read_integer(reader *r, key k, const fpg_entry *entry) {
    char *end = NULL;
    errno = 0;
    const long long value = strtoll(entry->value, &end, strpbrk(entry->value, "xX") ? 16 : 10);
    if (*end || errno || value < INT32_MIN || value > INT32_MAX) {
        fpg_add_fault(r->report, entry->value_mark,
                      *end ? "`%s` takes a whole number, not `%.60s`"
                           : "`%s` cannot be as far from 0 as %.60s",
                      known[k].name, entry->value);
        return false;
    }
    r->settings[k].value = (int)value;
    return true;
}

static bool read_value(reader *r, key k, const fpg_entry *entry) {
    if (k == DESCRIPTION) {
        r->keys->description = strdup(entry->value);
        return true;
    }
    if (!*entry->value) {
        fpg_add_fault(r->report, entry->key_mark, "`%s` has no value", known[k].name);
        return false;
    }
    if (k == NAME) {
        snprintf(r->keys->name, sizeof r->keys->name, "%s", entry->value);
        return true;
    }
    return known[k].words ? read_word(r, k, entry) : read_integer(r, k, entry);
}

static void read_entry(void *listener, const fpg_entry *entry) {
    reader *r = listener;
    const key k = find_key(entry->key);
    if (k == KEY_COUNT) {
        report_unknown_key(r, entry);
    } else if (r->settings[k].is_given) {
        fpg_add_help(
            fpg_add_fault(r->report, entry->key_mark, "`%s` is given twice", known[k].name),
            "the first is on line %zu", r->settings[k].mark.line + 1);
    } else {
        r->settings[k].is_given = true;
        r->settings[k].mark = entry->value_mark;
        r->settings[k].is_valid = entry->value && read_value(r, k, entry);
    }
}

static bool is_doubtful(const setting *s) {
    return s->is_given ? !s->is_valid : s->is_misspelt;
}

static void check_presence(reader *r) {
    r->knows_values = true;
    for (key k = 0; k < KEY_COUNT; k++) {
        const setting *s = &r->settings[k];
        const bool is_missing = (k == EXPONENT_BITS || k == MANTISSA_BITS) && !s->is_given;
        if (is_missing && !s->is_misspelt) {
            fpg_add_fault(r->report, (fpg_mark){0, 0, 1}, "the spec has no `%s`", known[k].name);
        }
        r->knows_values &= !is_missing && !(known[k].shapes_values && is_doubtful(s));
    }
}

static int value_or(const reader *r, key k, int fallback) {
    return r->settings[k].is_valid ? r->settings[k].value : fallback;
}

// Where the values are not known, the stand-ins are ones that no check objects to.
static fpg_float_spec spec_of(const reader *r) {
    return (fpg_float_spec){
        .size = sizeof(fpg_float_spec),
        .name = r->keys->name,
        .exponent_bits = value_or(r, EXPONENT_BITS, 4),
        .mantissa_bits = value_or(r, MANTISSA_BITS, 3),
        .bias = value_or(r, BIAS, 0),
        .bias_is_zero = value_or(r, BIAS, 1) == 0,
        .storage_bits = value_or(r, STORAGE_BITS, 0),
        .nan = (fpg_nan)value_or(r, NAN_CODES, 0),
        .lowest_binade = (fpg_lowest_binade)value_or(r, LOWEST_BINADE, 0),
        .saturation = (fpg_saturation)value_or(r, SATURATION, 0),
        .rounding = (fpg_rounding)value_or(r, ROUNDING, 0),
        .is_unsigned = !value_or(r, SIGNED, 1),
        .infinity = value_or(r, HAS_INFINITY, 0),
        .align_high = value_or(r, ALIGN, 0),
    };
}

// A fault that rests on a stand-in is not the user's.
static void complain(void *listener, const char *name, const char *message) {
    reader *r = listener;
    const key k = find_key(name);
    const setting *blamed = &r->settings[k < KEY_COUNT ? k : NAME];
    const bool is_out_of_range =
        (k == EXPONENT_BITS && (blamed->value < 1 || blamed->value > 8)) || k == MANTISSA_BITS;
    if (k == NAME ? is_doubtful(blamed) : !r->knows_values && !is_out_of_range) {
        return;
    }
    if (k == NAME && !blamed->is_given) {
        fpg_add_help(fpg_add_fault(r->report, (fpg_mark){0, 0, 1}, "%s", message),
                     "with no `name` key, the name is the file's: `%s`", r->keys->name);
        return;
    }
    const key nearest = k == NAN_CODES ? MANTISSA_BITS : EXPONENT_BITS;
    fpg_add_fault(r->report, blamed->is_given ? blamed->mark : r->settings[nearest].mark, "%s",
                  message);
}

// What an fpg_float_spec has no way to say.
static void check_spelling(reader *r) {
    if (value_or(r, HAS_INFINITY, 1) == 0 && r->keys->spec.nan == FPG_NAN_IEEE &&
        !is_doubtful(&r->settings[NAN_CODES])) {
        fpg_add_help(fpg_add_fault(r->report, r->settings[HAS_INFINITY].mark,
                                   "`nan: ieee`, the default, comes with an infinity"),
                     "for a format without one, choose `nan: all_ones`, `negative_zero` or `none`");
    }
    if (value_or(r, STORAGE_BITS, 1) == 0) {
        fpg_add_fault(r->report, r->settings[STORAGE_BITS].mark,
                      "0 bits of storage hold no format");
    }
    if (fpg_hides_header(r->keys->name)) {
        complain(r, "name", "a header of this name would hide a standard one; choose another name");
    }
}

void fpg_read_keys(fpg_report *report, fpg_keys *keys) {
    *keys = (fpg_keys){0};
    const char *slash = strrchr(report->origin, '/');
    const char *file = slash ? slash + 1 : report->origin;
    const char *dot = strrchr(file, '.');
    snprintf(keys->name, sizeof keys->name, "%.*s",
             (int)(dot ? (size_t)(dot - file) : strlen(file)), file);
    reader r = {.report = report, .keys = keys};
    if (!fpg_read_document(report, read_entry, &r)) {
        return;
    }
    check_presence(&r);
    keys->spec = spec_of(&r);
    check_spelling(&r);
    fpg_description description;
    fpg_describe(&keys->spec, &description, complain, &r);
}
