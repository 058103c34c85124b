// What the threads gather about one block, in shared memory, for the rules of numeric/block_range.h
// and numeric/scale_search.h, and the steps that choose its scale from that. Any thread may call
// the functions that gather. The others are for the one thread that owns the block.
//
// Each struct has an odd number of words, so that neighbouring owners use different banks.
#pragma once

#include "fpgen/kernels/convert/qparams.cuh"

#include "fpgen/kernels/numeric/scale_search.h"

// For an offset or a signed scale, which need only the block's lowest and highest values.
template <class Scaled>
struct fpg_block_range {
    using blocks = fpg_scale_ops<Scaled>;

    uint32_t low_key, high_key;
    fpg_qparams<Scaled> qparams; // the choice, or the candidate that is being tried

    FPG_DEVICE void clear() {
        low_key = high_key = 0;
    }

    FPG_DEVICE void gather_range(uint32_t low, uint32_t high) {
        constexpr fpg_rule r = Scaled::rule();
        fpg_atomic_max(&low_key, fpg_low_key(&r, low));
        fpg_atomic_max(&high_key, fpg_high_key(&r, high));
    }

    FPG_DEVICE fpg_range range() const {
        fpg_range found;
        fpg_range_of(low_key, high_key, &found);
        return found;
    }

    FPG_DEVICE fpg_scale_entry choose(const uint32_t *tensor_scale) const {
        constexpr fpg_rule r = Scaled::rule();
        const fpg_range found = range();
        return blocks::encode(fpg_range_scale(&r, &found, tensor_scale), [&](uint32_t scale) {
            return fpg_range_offset(&r, &found, scale, tensor_scale);
        });
    }
};

// A 64-bit sum in two halves, since shared memory has a native atomic addition only for 32 bits.
struct fpg_shared_sum {
    uint32_t low, high;

    FPG_DEVICE void add(uint64_t terms) {
        const uint64_t carried = (fpg_atomic_add(&low, (uint32_t)terms) + terms) >> 32;
        if (carried != 0) {
            fpg_atomic_add(&high, (uint32_t)carried);
        }
    }

    FPG_DEVICE uint64_t value() const {
        return (uint64_t)high << 32 | low;
    }
};

// For `mean`.
template <class Scaled>
struct fpg_block_mean : fpg_block_range<Scaled> {
    fpg_shared_sum sum;
    uint32_t normaliser, padding;

    FPG_DEVICE void start() {
        const fpg_range found = this->range();
        normaliser = fpg_normaliser(fpg_range_amax(&found));
        sum = {};
    }

    FPG_DEVICE fpg_scale_entry choose(int64_t elements, const uint32_t *tensor_scale) const {
        constexpr fpg_rule r = Scaled::rule();
        const fpg_range found = this->range();
        return {fpg_encoded<typename Scaled::scale>(
            fpg_mean_scale(&r, &found, fpg_bits_of((float)sum.value()),
                           fpg_bits_of((float)elements), tensor_scale))};
    }
};

// For `search`.
template <class Scaled>
struct fpg_block_search : fpg_block_range<Scaled> {
    using blocks = fpg_scale_ops<Scaled>;

    fpg_shared_sum sum, least; // the errors of `trial` and of `best`
    fpg_scale_entry trial, best;
    uint32_t normaliser, usual, largest_importance, padding;

    FPG_DEVICE void clear() {
        fpg_block_range<Scaled>::clear();
        largest_importance = 0;
    }

    FPG_DEVICE void start(const uint32_t *tensor_scale) {
        constexpr fpg_rule r = Scaled::rule();
        const fpg_range found = this->range();
        normaliser = fpg_normaliser(fpg_range_amax(&found));
        usual = fpg_exact_bits<typename Scaled::scale>(
            fpg_encoded<typename Scaled::scale>(fpg_range_scale(&r, &found, tensor_scale)));
        best = {};
        least = {~0u, ~0u};
    }

    // Makes a candidate the trial.
    FPG_DEVICE void propose(uint32_t index, const uint32_t *tensor_scale) {
        constexpr fpg_rule r = Scaled::rule();
        const fpg_search state = {this->range(), usual, blocks::scale_of(best),
                                  blocks::offset_of(best)};
        trial = blocks::encode(fpg_candidate_scale(&r, index, &state), [&](uint32_t scale) {
            return fpg_candidate_offset(&r, index, &state, scale, tensor_scale);
        });
        sum = {};
    }

    // Call this once all of the trial's errors are in `sum`.
    FPG_DEVICE void keep_if_best() {
        if (sum.value() < least.value()) {
            least = sum;
            best = trial;
        }
    }
};
