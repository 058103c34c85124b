// The largest magnitude among a kernel's values. Magnitudes are compared as bits, so a NaN wins.
#pragma once

#include "lanes.h"
#include "ptx.cuh"

class fpg_amax {
    uint32_t largest_ = 0;

public:
    FPG_DEVICE void note(float value) {
        largest_ = fpg_max(largest_, fpg_bits_of(value) & 0x7FFFFFFFu);
    }

    // By a whole warp, once it has noted everything.
    FPG_DEVICE void publish(float *amax) const {
        const uint32_t lane = fpg_thread() % 32;
        uint32_t largest = largest_ > 0x7F800000u ? 0x7FC00000u : largest_;
        FPG_UNROLL
        for (uint32_t apart = 16; apart > 0; apart /= 2) {
            largest = fpg_max(largest, fpg_shuffle(largest, lane ^ apart));
        }
        if (lane == 0) {
            fpg_atomic_max(reinterpret_cast<int32_t *>(amax), (int32_t)largest);
        }
    }
};
