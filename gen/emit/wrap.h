// Line breaks for C whose names have changed length.
#pragma once

#include <stdio.h>

// Joins each statement into one line, then breaks those that are too long. Comments stay as they
// are.
void fpg_wrap(const char *text, FILE *out);
