// The quantising kernel: it finds each block's amax, chooses and stores the block's scale, and
// rounds the block's elements under that scale. It serves any block shape, such as 1 x 32,
// 128 x 128 or a row. quantise_range.cuh takes over for the rules that need more than amax.
//
// Like the MXFP8 kernels of Transformer Engine, it reads the source once and keeps it on chip
// between the reduction and the rounding. For each tile of block_tile.cuh, it takes these steps:
//
//     1. load       source -> registers
//     2. measure    atomic max of each vector -> its block's slot in shared memory
//     3. choose     one thread for each slot: amax -> scale -> memory
//     4. convert    registers / the slot's scale -> destination
//
// Steps 2 and 4 first try a vector's fast path, whose `guard` fails on a value such as NaN, and
// then the slow path. fused_ops.cuh has both, and describes `Cast`. A "word" is an element or a
// scale as it is stored.
#pragma once

#include "fpgen/kernels/cast/block_tile.cuh"
#include "fpgen/kernels/cast/matrix_range.cuh"
#include "fpgen/kernels/cast/quantise_range.cuh"

template <class Cast>
class fpg_amax_quantiser {
    using Scaled = typename Cast::scaled;
    using Tile = fpg_block_tile<Cast>;
    using position = fpg_tile_position;
    using source_vector = typename Tile::source_vector;

    static constexpr bool finite_only = !Scaled::rule().marks_nan; // amax ignores NaN and Inf

    // A slot first holds a block's amax, and then its scale and that scale's reciprocal.
    using slot = fpg_aligned_array<int32_t, Tile::shares_scale ? 2 : 1>;

    Tile &tile_;
    slot *const slots_ =
        reinterpret_cast<slot *>(fpg_static_shared_memory<Tile::max_blocks * sizeof(slot)>());

    FPG_DEVICE fpg_qparams<Scaled> qparams_of(uint32_t block) const {
        const slot copy = slots_[block];
        const float scale = fpg_float_of((uint32_t)copy.words[0]);
        if constexpr (Tile::shares_scale) {
            return {{scale, fpg_float_of((uint32_t)copy.words[1])}};
        } else {
            return {{scale, Cast::has_exact_reciprocals ? fpg_divide(1, scale) : 0}};
        }
    }

    FPG_DEVICE void raise_amax(const position &p, int element, uint32_t magnitude) const {
        fpg_atomic_max(&slots_[Tile::block_of(p, element)].words[0], (int32_t)magnitude);
    }

    FPG_DEVICE bool try_measure(const position &p, const source_vector &words) const {
        fpg_guard guard;
        if constexpr (Tile::shares_scale) {
            const uint32_t largest = tile_.ops.source.largest(words, tile_.coord_of(p), guard);
            raise_amax(p, 0, guard.failed ? 0 : largest);
        } else {
            const auto values =
                tile_.ops.source.template values<false>(words, tile_.coord_of(p), guard);
            FPG_UNROLL
            for (int i = 0; i < Tile::length; i++) {
                const uint32_t magnitude = fpg_scale_ops<Scaled>::magnitude(values.regs[i]);
                raise_amax(p, i, finite_only && magnitude > 0x7F7FFFFFu ? 0 : magnitude);
            }
        }
        return !guard.failed;
    }

    FPG_DEVICE void measure() const {
        tile_.template for_each_vector<Tile::shares_scale ? Tile::vectors : 1>(
            [&](const position &p, const source_vector &words, int) {
                return try_measure(p, words);
            },
            [&](const position &p) {
                FPG_NO_UNROLL
                for (int i = 0; i < p.count; i++) {
                    raise_amax(p, i,
                               tile_.ops.source.magnitude_at(tile_.coord_of(p, i), finite_only));
                }
            });
    }

    // Turns a slot's amax into its scale.
    FPG_DEVICE void choose_scale(uint32_t block) const {
        const fpg_scale_entry entry = {
            tile_.ops.word_for((uint32_t)slots_[block].words[0]).regs[0]};
        const fpg_scale_factor scale = tile_.ops.qparams_for(entry).scale;
        slots_[block].words[0] = (int32_t)scale.bits();
        if constexpr (Tile::shares_scale) {
            slots_[block].words[1] = (int32_t)fpg_bits_of(scale.reciprocal());
        }
        tile_.store(block, entry);
    }

public:
    FPG_DEVICE fpg_amax_quantiser(Tile &tile, const fpg_cast_params &) : tile_(tile) {}

    FPG_DEVICE void quantise(const fpg_coord &corner) const {
        FPG_NO_UNROLL
        for (int64_t pass = 0; pass < tile_.passes(); pass++) {
            tile_.load(corner, pass);
            if (pass == 0) {
                fpg_sync_block(); // the previous tile no longer needs its slots
                tile_.for_each_block([&](uint32_t block) { slots_[block].words[0] = 0; });
                fpg_sync_block();
            }
            measure();
        }
        fpg_sync_block();
        tile_.for_each_block([&](uint32_t block) { choose_scale(block); });
        if constexpr (!Cast::scales_only) {
            fpg_sync_block();
            tile_.convert(corner, [&](uint32_t block) { return qparams_of(block); });
        }
    }
};

template <class Cast>
FPG_DEVICE void fpg_quantising_kernel(const fpg_quantising_params &params) {
    fpg_block_tile<Cast> tile(params);
    if constexpr (Cast::scaled::rule().block_rows == 0) {
        fpg_matrix_range<Cast>(tile, params).choose_scales();
    } else {
        using Quantiser = fpg_conditional_t<Cast::scaled::rule().needs_range,
                                            fpg_range_quantiser<Cast>, fpg_amax_quantiser<Cast>>;
        Quantiser quantiser(tile, params.cast);
        fpg_for_each_tile(params.cast.shape, params.tile_rows, params.tile_columns,
                          [&](const fpg_coord &corner) { quantiser.quantise(corner); });
        tile.publish_amax();
    }
}
