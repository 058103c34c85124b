// Relates fpgen's formats to safetensors' dtypes and to the blocks of a stored weight.
#pragma once

#include "checkpoint/model.h"

// The format of a shipped spec, such as "e4m3". NULL only if memory has run out.
const fpg_format *fpg_shipped_format(const char *name);

// The format of a floating-point dtype, or NULL for any other dtype.
const fpg_format *fpg_format_of_dtype(const fpg_dtype *dtype);

// The dtype of 8 bits or more that encodes values as the format does, or NULL.
const fpg_dtype *fpg_native_dtype(const fpg_format *format);

// The narrowest of U8, U16 and U32 that holds one of the format's words.
const fpg_dtype *fpg_word_dtype(const fpg_format *format);

// Decodes each of the format's codes, which have at most 8 bits.
fpg_status fpg_decode_each_code(const fpg_format *format, float values[256]);

// The format that `--scale` asks for: `element` with one f32 `amax` scale for each block, under a
// name such as e2m1_per_32.
fpg_status fpg_format_under_scale(const fpg_format *element, int32_t block_rows,
                                  int32_t block_columns, const fpg_format **scaled);

// Whether a format has the element, scale, block and tensor scale of a shipped scaled format, and
// neither offsets nor negative scales. Its other rules do not affect reading, so they may differ.
bool fpg_is_stored_like(const fpg_format *format, const char *shipped_name);

// Whether the format's scales would cover the same elements as the weight's stored scales do.
bool fpg_has_blocks_of(const fpg_weight *weight, const fpg_format *format);

// A name for the weight's format, for reports. It may be written in `buffer`.
const char *fpg_format_label(const fpg_weight *weight, char buffer[FPG_NAME_BYTES]);
