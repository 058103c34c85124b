// A spec's keys, from their text to a checked fpg_float_spec.
#pragma once

#include "core/description.h"
#include "spec/report.h"

typedef struct fpg_keys {
    fpg_float_spec spec;
    char name[FPG_NAME_BYTES + 1]; // `spec` points here; one more, so that too long a name shows
    char *description;             // or NULL; the caller frees it
} fpg_keys;

// Reads the report's text, and adds each fault to the report.
void fpg_read_keys(fpg_report *report, fpg_keys *keys);
