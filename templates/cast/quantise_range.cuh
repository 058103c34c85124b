// The quantising kernel for the rules that need more of a block than its amax: zero points and
// offsets, signed scales, `mean` and `search`. It follows quantise.cuh, but may sweep over a tile
// many times. A tile of one pass stays in registers for all of them:
//
//                   every thread, with atomics            then one thread for each block
//     all rules     lowest and highest value              scale and offset, if that is enough
//     mean          sum of the magnitudes                 scale
//     search        for each candidate: sum of errors     keep the best, and propose the next
//
// The atomics are maxima and integer sums, so their order changes no bit. A vector that spans
// several blocks takes the slow path in these sweeps.
#pragma once

#include "fpgen/kernels/cast/block_tile.cuh"
#include "fpgen/kernels/convert/block_statistics.cuh"
#include "fpgen/kernels/convert/squared_error.cuh"

template <class Cast>
class fpg_range_quantiser {
    using Scaled = typename Cast::scaled;
    using Element = fpg_conditional_t<Cast::has_through, typename Cast::through, typename Cast::to>;
    using Tile = fpg_block_tile<Cast>;
    using position = fpg_tile_position;
    using floats = fpg_vec<32, Tile::length>;

    static constexpr bool searches = Scaled::rule().candidates != 0;
    static constexpr bool averages = Scaled::rule().mean_multiple != 0;

public:
    static constexpr uint32_t sweeps = FPG_SWEEPS(Scaled::rule());
    using slot = fpg_conditional_t<
        searches, fpg_block_search<Scaled>,
        fpg_conditional_t<averages, fpg_block_mean<Scaled>, fpg_block_range<Scaled>>>;

private:
    Tile &tile_;
    const float *const importance_;
    slot *const slots_ =
        reinterpret_cast<slot *>(fpg_static_shared_memory<Tile::max_blocks * sizeof(slot)>());
    floats weights_[Tile::vectors]; // of this thread's errors, if there are importances

    // One pass of a sweep. It calls fast(slot, values, vector's index, guard), which must leave the
    // slot alone if the guard fails, or else slow(slot, value, column) for each element.
    template <class Fast, class Slow>
    FPG_DEVICE void gather(Fast fast, Slow slow) const {
        tile_.template for_each_vector<Tile::vectors>(
            [&](const position &p, const typename Tile::source_vector &words, int vector) {
                fpg_guard guard = {!Tile::shares_scale};
                if constexpr (Tile::shares_scale) {
                    fast(slots_[p.first_block],
                         tile_.ops.source.template values<true>(words, tile_.coord_of(p), guard),
                         vector, guard);
                }
                return !guard.failed;
            },
            [&](const position &p) {
                FPG_NO_UNROLL
                for (int i = 0; i < p.count; i++) {
                    const fpg_coord at = tile_.coord_of(p, i);
                    slow(slots_[Tile::block_of(p, i)], fpg_bits_of(tile_.ops.source.value_at(at)),
                         at.column);
                }
            });
    }

    FPG_DEVICE uint32_t importance_at(int64_t column) const {
        return fpg_counted_importance(fpg_bits_of(importance_[column]));
    }

    FPG_DEVICE int64_t column_of(int vector) const {
        return tile_.coord_of(tile_.position_of(vector)).column;
    }

    template <int COUNT>
    FPG_DEVICE void gather_importance(slot &block, int64_t column) const {
        if constexpr (Cast::has_importance) {
            uint32_t largest = 0;
            FPG_UNROLL
            for (int i = 0; i < COUNT; i++) {
                largest = fpg_max(largest, importance_at(column + i));
            }
            fpg_atomic_max(&block.largest_importance, largest);
        }
    }

    FPG_DEVICE void gather_magnitudes() const {
        gather(
            [&](slot &block, const floats &values, int, fpg_guard &guard) {
                const uint32_t normaliser = block.normaliser;
                uint64_t terms = 0;
                FPG_UNROLL
                for (int i = 0; i < Tile::length; i++) {
                    guard.require_at_most(0x1.FFFFFEp127f, fpg_float_of(values.regs[i]));
                    terms += fpg_mean_term(values.regs[i], normaliser);
                }
                if (!guard.failed) {
                    block.sum.add(terms);
                }
            },
            [](slot &block, uint32_t value, int64_t) {
                block.sum.add(fpg_mean_term(value, block.normaliser));
            });
    }

    FPG_DEVICE uint32_t weight_at(const slot &block, int64_t column) const {
        return Cast::has_importance ? fpg_error_weight(importance_at(column),
                                                       fpg_normaliser(block.largest_importance))
                                    : FPG_ERROR_GAIN;
    }

    FPG_DEVICE void load_weights() {
        FPG_UNROLL
        for (int vector = 0; Tile::shares_scale && vector < Tile::vectors; vector++) {
            const position p = tile_.position_of(vector);
            if (!Cast::has_importance || p.count == Tile::length) {
                FPG_UNROLL
                for (int i = 0; i < Tile::length; i++) {
                    weights_[vector].regs[i] =
                        weight_at(slots_[p.first_block], column_of(vector) + i);
                }
            }
        }
    }

    FPG_DEVICE void gather_errors() const {
        using error = fpg_squared_error<Scaled, Element, Cast::has_exact_reciprocals>;
        gather(
            [&](slot &block, const floats &values, int vector, fpg_guard &guard) {
                const uint64_t terms = error{block.qparams, block.normaliser}.of_vector(
                    values, weights_[vector], guard);
                if (!guard.failed) {
                    block.sum.add(terms);
                }
            },
            [&](slot &block, uint32_t value, int64_t column) {
                block.sum.add(
                    error{block.qparams, block.normaliser}.of(value, weight_at(block, column)));
            });
    }

    // Every sweep but the first. A tile of one pass is still in registers, with its weights.
    FPG_DEVICE void sweep_again(const fpg_coord &corner, uint32_t sweep) {
        tile_.for_each_block([&](uint32_t i) { prepare(i, sweep); });
        fpg_sync_block();
        FPG_NO_UNROLL
        for (int64_t pass = 0; pass < tile_.passes(); pass++) {
            if (tile_.passes() > 1) {
                tile_.load(corner, pass);
            }
            gather_sum(tile_.passes() > 1);
        }
        fpg_sync_block();
    }

public:
    FPG_DEVICE fpg_range_quantiser(Tile &tile, const fpg_cast_params &params)
        : tile_(tile), importance_(params.importance) {}

    FPG_DEVICE slot &slot_of(uint32_t block) const {
        return slots_[block];
    }

    // What a block's owner does before a sweep.
    FPG_DEVICE void prepare(uint32_t block, uint32_t sweep) const {
        slot &own = slots_[block];
        if (sweep == 0) {
            return own.clear();
        }
        if constexpr (averages) {
            own.start();
        }
        if constexpr (searches) {
            if (sweep == 1) {
                own.start(tile_.ops.tensor_scale());
            } else {
                own.keep_if_best();
            }
            own.propose(sweep - 1, tile_.ops.tensor_scale());
            own.qparams = tile_.ops.qparams_for(own.trial);
        }
    }

    // One pass of the first sweep.
    FPG_DEVICE void gather_range() const {
        gather(
            [&](slot &block, const floats &values, int vector, fpg_guard &guard) {
                float low = fpg_float_of(values.regs[0]);
                float negated_high = fpg_negated(low);
                FPG_UNROLL
                for (int i = 0; i < Tile::length; i++) {
                    const float value = fpg_float_of(values.regs[i]);
                    guard.require_at_most(0x1.FFFFFEp127f, value);
                    low = fpg_fmin(low, value);
                    negated_high = fpg_fmin(negated_high, fpg_negated(value));
                }
                if (!guard.failed) {
                    block.gather_range(fpg_bits_of(low), fpg_bits_of(fpg_negated(negated_high)));
                    gather_importance<Tile::length>(block, column_of(vector));
                }
            },
            [&](slot &block, uint32_t value, int64_t column) {
                block.gather_range(value, value);
                gather_importance<1>(block, column);
            });
    }

    // One pass of a later sweep.
    FPG_DEVICE void gather_sum(bool is_newly_loaded) {
        if constexpr (searches) {
            if (is_newly_loaded) {
                load_weights();
            }
            gather_errors();
        } else if constexpr (averages) {
            gather_magnitudes();
        }
    }

    // What a block's owner does after the last sweep.
    FPG_DEVICE fpg_scale_entry choose(uint32_t block) const {
        if constexpr (searches) {
            slots_[block].keep_if_best();
            return slots_[block].best;
        } else if constexpr (averages) {
            return slots_[block].choose(tile_.elements_in(block), tile_.ops.tensor_scale());
        } else {
            return slots_[block].choose(tile_.ops.tensor_scale());
        }
    }

    FPG_DEVICE void quantise(const fpg_coord &corner) {
        FPG_NO_UNROLL
        for (int64_t pass = 0; pass < tile_.passes(); pass++) {
            tile_.load(corner, pass);
            if (pass == 0) {
                fpg_sync_block(); // the previous tile no longer needs its slots
                tile_.for_each_block([&](uint32_t i) { prepare(i, 0); });
                fpg_sync_block();
            }
            gather_range();
        }
        fpg_sync_block();
        if constexpr (searches) {
            load_weights();
        }
        FPG_NO_UNROLL
        for (uint32_t sweep = 1; sweep != sweeps; sweep++) {
            sweep_again(corner, sweep);
        }
        tile_.for_each_block([&](uint32_t i) {
            const fpg_scale_entry entry = choose(i);
            slots_[i].qparams = tile_.ops.qparams_for(entry);
            tile_.store(i, entry);
        });
        if constexpr (!Cast::scales_only) {
            fpg_sync_block();
            tile_.convert(corner, [&](uint32_t i) { return slots_[i].qparams; });
        }
    }
};
