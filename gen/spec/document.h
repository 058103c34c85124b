// YAML text as a flat list of `key: value`. The only user of libyaml.
#pragma once

#include "spec/report.h"

typedef struct fpg_entry {
    const char *key;
    const char *value; // NULL if it was no scalar, which has been reported
    fpg_mark key_mark, value_mark;
} fpg_entry;

// The entry's text lasts only for the call.
typedef void fpg_entry_reader(void *reader, const fpg_entry *entry);

// Reads the report's text. Returns false if a fault stopped it before the end.
bool fpg_read_document(fpg_report *report, fpg_entry_reader *read, void *reader);
