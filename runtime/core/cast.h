// A cast, from the caller's tensors to a job for a device.
#pragma once

#include "core/tensor.h"

// Each element takes these steps, in f32 that rounds to nearest, and skips those that are absent:
//
//     v = element x source.scale
//     *amax = max(*amax, |v|)
//     v = decode(round(v / through_scale)) x through_scale        in `through`
//     element = round(v / destination.scale)                      in `to`
//
// Where both factors are finite and their product is not, it becomes f32's largest value.
typedef struct fpg_cast_call {
    const fpg_format *from;
    const fpg_format *to;      // under the call's rounding and saturation, unless there is a...
    const fpg_format *through; // ...format in between, which takes them and the random bits
    fpg_device device;
    fpg_stream stream;
    fpg_cast_job job;
} fpg_cast_call;

fpg_status fpg_read_cast(const fpg_tensor *source, const fpg_tensor *destination,
                         const fpg_cast_options *options, fpg_purpose purpose, fpg_cast_call *call);

// Joins batches and rows that follow each other in memory into longer rows.
void fpg_flatten_cast(fpg_cast_call *call);
