// Checks the caller's tensors, and turns them into the views and RNG state that kernels take.
#pragma once

#include "format/format.h"
#include "fpgen/kernels/params/kernel_params.h"

typedef enum fpg_purpose {
    FPG_TO_PLAN, // every pointer may be NULL
    FPG_TO_RUN,
    // The same two for fpg_choose_scales. It writes no element, so its destination needs no data.
    FPG_TO_PLAN_SCALES,
    FPG_TO_CHOOSE_SCALES
} fpg_purpose;

static inline bool fpg_only_plans(fpg_purpose purpose) {
    return purpose == FPG_TO_PLAN || purpose == FPG_TO_PLAN_SCALES;
}

fpg_status fpg_check_device_value(fpg_device device, const char *what);

fpg_status fpg_check_float_address(const float *address, const char *what);

// Copies and checks a tensor. `what` names it in messages.
fpg_status fpg_read_tensor(const fpg_tensor *theirs, fpg_tensor *ours, fpg_purpose purpose,
                           const char *what);

// Refuses an output whose elements share bytes.
fpg_status fpg_check_writable(const fpg_tensor *tensor, const char *what);

// Views a tensor's block scales as a plain tensor. If they are neither row-major nor column-major,
// the result is only their first column, with one scale in each row. An offset is no scale, so with
// offsets the scales of a row never follow each other.
fpg_tensor fpg_scales_as_tensor(const fpg_tensor *t);

// Refuses scales that share bytes with each other.
fpg_status fpg_check_scales_writable(const fpg_tensor *t, const char *what);

// Whether each element of one tensor occupies the same bits as that element of the other.
bool fpg_same_place(const fpg_tensor *a, const fpg_tensor *b);

static inline bool fpg_is_empty(const fpg_tensor *tensor) {
    return tensor->batches == 0 || tensor->rows == 0 || tensor->columns == 0;
}

// Whether each batch has a tensor scale of its own. Kernels take one tensor scale, so the API runs
// such a call one batch at a time.
static inline bool fpg_has_batch_scales(const fpg_tensor *tensor) {
    return tensor && tensor->scale && tensor->scale_batch_stride != 0 && tensor->batches > 1;
}

// One matrix of a tensor, with its scales. A tensor with only one batch serves every batch.
fpg_tensor fpg_batch_of(const fpg_tensor *tensor, int64_t batch);

static inline fpg_shape fpg_shape_of(const fpg_tensor *tensor) {
    return (fpg_shape){tensor->batches, tensor->rows, tensor->columns};
}

// The stride of a dimension of size 1 becomes zero, so that it cannot spoil the view's alignment.
fpg_view fpg_view_of(const fpg_tensor *tensor);

// Makes the RNG state for a destination. Its steps follow the destination's stored rows.
fpg_status fpg_rng_for(const fpg_tensor *destination, uint64_t seed, uint64_t offset,
                       const uint64_t *counter, fpg_rng *rng);

static inline bool fpg_is_unseeded(uint64_t seed, uint64_t offset, const uint64_t *counter) {
    return !seed && !offset && !counter;
}

// Moves a call's random positions past `count` elements, so that a call on one batch rounds as the
// call on all of them would. An unseeded call stays unseeded.
static inline void fpg_skip_positions(uint64_t seed, uint64_t *offset, const uint64_t **counter,
                                      int64_t count) {
    if (!fpg_is_unseeded(seed, *offset, *counter)) {
        *offset += (uint64_t)count;
        *counter = *counter ? *counter : FPG_ZERO_COUNTER; // in case the offset wraps round to 0
    }
}

// Reserves `count` RNG positions for an unseeded call, and returns the first. No other unseeded
// call gets the same positions.
uint64_t fpg_claim_positions(int64_t count);
