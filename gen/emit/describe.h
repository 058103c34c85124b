// A format in words, for comments and for the terminal.
#pragma once

#include "core/format.h"

typedef struct fpg_phrase {
    char text[200];
} fpg_phrase;

// Such as "sign | 4 exponent | 3 mantissa", from the highest bit of a word down.
fpg_phrase fpg_layout_phrase(const fpg_format *format);

// Such as "NaN 0x7F and 0xFF, no Inf", in words.
fpg_phrase fpg_specials_phrase(const fpg_format *format);

// Up to nine digits, which name a binary32 exactly.
fpg_phrase fpg_number_phrase(double value);

// A user's text as one line that is harmless in a C comment. The caller frees it.
char *fpg_comment_text(const char *text);
