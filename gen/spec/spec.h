// From a name, a path or YAML text to a format.
#pragma once

#include <stdio.h>

#include "core/error.h"

enum {
    FPG_LARGEST_SPEC = 1 << 20
};

typedef struct fpg_spec {
    const fpg_format *format;
    char *description; // or NULL; the caller frees it
} fpg_spec;

// Both write every fault to `faults`.
fpg_status fpg_parse_spec(const char *text, size_t bytes, const char *origin, fpg_spec *spec,
                          FILE *faults);
fpg_status fpg_load_spec(const char *name_or_path, fpg_spec *spec, FILE *faults);
