// What GPTQ, AWQ and compressed-tensors share: matrices of integers, with a scale and perhaps a
// zero point for each *group* of a row's columns.
#pragma once

#include "checkpoint/layouts/support/config_rules.h"

// int4, uint4 and their like. NULL only if memory has run out.
const fpg_format *fpg_integer_format(int bits, bool is_unsigned);

// The number of I32 that hold this many codes.
int64_t fpg_packed_integers(int64_t codes, int64_t bits);

bool fpg_is_matrix_of(const fpg_array *array, const char *dtype, int64_t rows, int64_t columns);

// Sets the format of the weight's scales from their array, which must hold F16, BF16 or F32.
fpg_status fpg_set_integer_scales(const fpg_model *model, fpg_weight *w, const fpg_array *scales);

// Which of the declared schemes a weight may follow.
typedef struct fpg_scheme_filter {
    int bits; // or 0 for any
    bool may_be_symmetric, may_be_asymmetric;
} fpg_scheme_filter;

// Gives the weight `scales.columns` groups in each row, of the size that the config declares, and
// checks its `group_index`. `is_symmetric`, which may be NULL, tells whether every scheme that fits
// is symmetric. With no config, the groups must divide a row evenly.
fpg_status fpg_find_groups(const fpg_model *model, fpg_weight *w, fpg_scheme_filter filter,
                           bool *is_symmetric);

// ---- Writing ----

typedef enum fpg_integer_coding {
    FPG_NO_INTEGERS,
    FPG_UNSIGNED,
    FPG_TWOS_COMPLEMENT,
    FPG_OFFSET_BINARY // the code is the value plus half the range, as in q4_0's table
} fpg_integer_coding;

// How the format's codes stand for consecutive integers, if they do and have 4 or 8 bits.
fpg_integer_coding fpg_integer_coding_of(const fpg_format *format);

// Whether a format is such integers in groups or rows, under scales of fp16, bf16 or fp32. They
// must be signed, or else have zero points of the same range.
bool fpg_has_integer_groups(const fpg_format *format);

// Makes an output weight put its zero points in an array of their own, and store them and its
// elements as unsigned codes.
void fpg_pack_as_unsigned(fpg_weight *out, fpg_packing elements, const fpg_array *zero_points,
                          fpg_packing zero_point_packing);
