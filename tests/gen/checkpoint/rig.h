// Writes, converts and reads back small checkpoints, in a scratch folder that becomes the current
// one.
#pragma once

#include "checkpoint/convert/convert.h"
#include "checkpoint/formats.h"
#include "support/testing.h"

void enter_scratch(void);

typedef struct tensor {
    const char *name, *dtype, *shape; // such as "[2,3]"
    const void *data;
    size_t bytes;
} tensor;

#define TENSOR(name, dtype, shape, array) \
    { name, dtype, shape, array, sizeof(array) }

// Writes a safetensors file without fpgen's writer, and with an unpadded header. A NULL name ends
// the list.
void write_tensors(const char *path, const tensor *tensors);
#define WRITE(path, ...) write_tensors(path, (const tensor[]){__VA_ARGS__, {0}})

void write_text(const char *path, const char *text);

// The JSON is written with ' for each quotation mark.
void write_json(const char *path, const char *text);

// Writes a .npy file of this version, with `dictionary` as its header.
void write_npy(const char *path, int version, const char *dictionary, const void *data,
               size_t bytes);

typedef struct request {
    const fpg_format *from;
    fpg_cast_options modes;
    fpg_selection selection;
    const char *reader, *layout;
    bool takes_any_value;
} request;

// Removes any earlier output first. `how` may be NULL.
fpg_status convert(const char *in, const char *out, const fpg_format *to, const request *how);

// Reads an array of a safetensors file, and checks that its dtype and shape are `type`, such as
// "F32[2,3]", unless that is NULL. The bytes last until the next call.
const void *stored(const char *path, const char *name, const char *type, size_t *bytes);

// A weight with its scales applied, by way of a conversion to f32.
const float *values_of(const char *path, const char *name, const char *type);

// Bell-shaped values, whose spread wanders over a few binades. The caller frees them.
float *random_weights(int64_t count, uint64_t *state);
