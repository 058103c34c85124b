// A cast, from the caller's tensors to a job for a device.
#pragma once

#include "core/tensor.h"

typedef struct fpg_cast_call {
    const fpg_format *from;
    const fpg_format *to; // under the call's rounding and saturation
    fpg_device device;
    fpg_stream stream;
    fpg_cast_job job;
} fpg_cast_call;

fpg_status fpg_read_cast(const fpg_tensor *source, const fpg_tensor *destination,
                         const fpg_cast_options *options, fpg_purpose purpose, fpg_cast_call *call);

// Joins batches and rows that follow each other in memory into longer rows.
void fpg_flatten_cast(const fpg_format *from, const fpg_format *to, fpg_cast_job *job);
