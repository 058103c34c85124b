// A thread block's tile of a cast's source, for the kernels that choose block scales. Here a
// "block" is the elements that share a scale, never a thread block.
//
//     +-------+-------+-------+
//     | block | block | block |   The elements wait in registers, 32 for each thread, as vectors of
//     +-------+-------+-------+   8 or 16. Blocks are numbered from 0 within the tile, and a kernel
//     | block | block | block |   keeps a slot in shared memory for each.
//     +-------+-------+-------+
//
// A tile with more than 8192 elements takes several passes, and only one stays in registers. The
// others are loaded again, from the cache. params/quantise_grid.h lays out the tiles.
#pragma once

#include "fpgen/kernels/cast/fused_ops.cuh"
#include "fpgen/kernels/cast/grid_stride.cuh"
#include "fpgen/kernels/params/quantise_grid.h"

// Where a vector lies, relative to the corner of its pass.
struct fpg_tile_position {
    uint32_t row, column;
    int count;            // of its elements that are inside the tensor
    uint32_t first_block; // the first block in the vector's unit
    uint32_t in_unit;     // the vector's column within its unit
};

template <class Cast>
class fpg_block_tile {
    using From = typename Cast::from;
    using To = typename Cast::to;
    using Scaled = typename Cast::scaled;
    using position = fpg_tile_position;

    // Under `block: tensor`, a tile is a whole matrix. Its passes are laid out as for `block: row`.
    static constexpr bool is_matrix = Scaled::rule().block_rows == 0;
    static constexpr uint32_t block_rows = is_matrix ? 1 : Scaled::rule().block_rows;
    static constexpr uint32_t block_columns = Scaled::rule().block_columns; // 0 for a whole row
    // A unit is the fewest blocks, side by side, that fill whole bytes. This counts its columns.
    static constexpr uint32_t unit = FPG_BYTE_UNIT(block_columns);
    static constexpr uint32_t blocks_per_unit = block_columns ? unit / block_columns : 1;

public:
    static constexpr int length = FPG_QUANTISING_VECTOR_LENGTH(fpg_bits<From>, block_columns);
    static constexpr int vectors = FPG_QUANTISING_ELEMENTS / length;
    static constexpr bool shares_scale = block_columns % length == 0; // no vector spans two blocks
    static constexpr uint32_t max_blocks = is_matrix ? 1
                                           : Scaled::rule().needs_range
                                               ? FPG_MAX_RANGE_BLOCKS
                                               : blocks_per_unit * vectors * FPG_BLOCK_THREADS;
    using source_vector = fpg_vec<fpg_bits<From>, length>;

private:
    const fpg_quantising_params &params_;
    const bool is_aligned_;
    fpg_coord corner_ = {}; // the top left of this pass
    uint32_t rows_left_ = 0, columns_left_ = 0, first_index_ = 0;
    source_vector held_[vectors];
    fpg_cast_amax amax_;

    static FPG_DEVICE bool is_aligned(const fpg_view &view) {
        return (((int64_t)view.data | view.row_stride | view.batch_stride) &
                (source_vector::alignment - 1)) == 0;
    }

    static FPG_DEVICE uint32_t low_bits(uint32_t value, uint32_t bits) {
        return value & ((1u << bits) - 1);
    }

    // The thread's own offset is added last, so that the compiler computes the corner's address
    // only once.
    template <class Format>
    FPG_DEVICE uint8_t *address_of(const fpg_view &view, const position &p) const {
        return fpg_address<Format>(view, corner_) +
               (p.row * view.row_stride + p.column / 8 * fpg_bits<Format>);
    }

    // With `block: row` the passes go along the row, which may be too long for a 32-bit index, so
    // the corner moves instead.
    FPG_DEVICE void start_pass(const fpg_coord &tile, int64_t pass) {
        corner_ = tile;
        if constexpr (is_matrix) {
            corner_.row = pass >> params_.row_pass_bits << params_.down_bits;
            pass &= ((int64_t)1 << params_.row_pass_bits) - 1;
        }
        if constexpr (block_columns) {
            first_index_ = (uint32_t)pass * vectors * FPG_BLOCK_THREADS;
        } else {
            corner_.column += pass * FPG_QUANTISING_ELEMENTS * FPG_BLOCK_THREADS;
        }
        // A tile whose blocks are limited in number leaves some threads idle.
        const int64_t height =
            Scaled::rule().needs_range ? block_rows << params_.down_bits : 1 << 30;
        const int64_t columns = params_.cast.shape.columns - corner_.column;
        rows_left_ = (uint32_t)fpg_smaller(params_.cast.shape.rows - corner_.row, height);
        columns_left_ = columns > 0 ? (uint32_t)fpg_smaller(columns, 1 << 30) : 0;
    }

    FPG_DEVICE uint32_t down_of(uint32_t block) const {
        return block / blocks_per_unit >> params_.across_bits;
    }

    FPG_DEVICE uint32_t across_of(uint32_t block) const {
        return block - (down_of(block) << params_.across_bits) * blocks_per_unit;
    }

    template <class Lookup>
    FPG_DEVICE bool try_convert(const position &p, const source_vector &words, Lookup qparams_of) {
        fpg_guard guard;
        fpg_cast_amax tentative = amax_;
        const auto result = ops.template apply<true>(
            words, coord_of(p), [&](int i) { return qparams_of(block_of(p, i)); }, tentative,
            guard);
        if (!guard.failed) {
            result.store(address_of<To>(params_.cast.destination, p), length);
            amax_ = tentative;
        }
        return !guard.failed;
    }

public:
    const fpg_fused_ops<Cast> ops;

    FPG_DEVICE explicit fpg_block_tile(const fpg_quantising_params &params)
        : params_(params), is_aligned_(!Cast::transposes && is_aligned(params.cast.source)),
          ops(params.cast) {}

    // If a block always fits in one pass, a constant lets the compiler remove the loops over them.
    FPG_DEVICE int64_t passes() const {
        return block_columns && block_rows == 1 && unit <= 4096 ? 1 : params_.passes;
    }

    // Splits the index of one of this thread's vectors into fpg_quantising_params's bit fields.
    FPG_DEVICE position position_of(int vector) const {
        constexpr bool is_short = block_columns && unit <= FPG_SHORT_UNIT;
        constexpr uint32_t short_bits = fpg_ceil_log2(unit / length);
        const uint32_t vector_bits = is_short ? short_bits : fpg_min(params_.vector_bits, 16);
        const uint32_t index = first_index_ + vector * FPG_BLOCK_THREADS + fpg_thread_idx();
        const uint32_t in_unit = low_bits(index, vector_bits) * length;
        const uint32_t across = low_bits(index >> vector_bits, params_.across_bits);
        const uint32_t row_index = index >> vector_bits >> params_.across_bits;
        const uint32_t in_block = block_rows > 1 ? low_bits(row_index, params_.row_bits) : 0;
        const uint32_t down = block_rows > 1 ? row_index >> params_.row_bits : row_index;
        const uint32_t row = down * block_rows + in_block;
        const uint32_t column = across * unit + in_unit;
        const bool is_inside = (!block_columns || in_unit < unit) && in_block < block_rows &&
                               row < rows_left_ && column < columns_left_;
        const uint32_t unit_index =
            block_rows > 1 ? (down << params_.across_bits) + across : index >> vector_bits;
        return {row, column, is_inside ? (int)fpg_min(length, columns_left_ - column) : 0,
                is_matrix ? 0 : unit_index * blocks_per_unit, in_unit};
    }

    FPG_DEVICE fpg_coord coord_of(const position &p) const {
        return {corner_.batch, corner_.row + p.row, corner_.column + p.column, p.count};
    }

    FPG_DEVICE fpg_coord coord_of(const position &p, int element) const {
        return coord_of({p.row, p.column + element, 1, 0, 0});
    }

    static FPG_DEVICE uint32_t block_of(const position &p, int element) {
        return p.first_block + (shares_scale ? 0 : (p.in_unit + element) / block_columns);
    }

    // Starts a pass, and loads this thread's whole vectors. The slow path reads partial vectors
    // from memory when it needs them.
    FPG_DEVICE void load(const fpg_coord &tile, int64_t pass) {
        start_pass(tile, pass);
        const fpg_view &view = params_.cast.source;
        if (is_aligned_) {
            FPG_UNROLL
            for (int i = 0; i < vectors; i++) {
                const position p = position_of(i);
                held_[i] = {};
                if (p.count == length) {
                    held_[i].load_aligned(address_of<From>(view, p));
                }
            }
            return;
        }
        FPG_NO_UNROLL
        for (int i = 0; i < vectors; i++) {
            const fpg_coord at = coord_of(position_of(i));
            fpg_push(held_, at.count == length ? fpg_read<From, length, Cast::transposes>(view, at)
                                               : source_vector());
        }
    }

    // Calls fast(position, words, index) for each whole vector, and then slow(position) for each
    // that is partial or has failed. A loop cannot index registers, so fpg_push rotates the next
    // vector into held_[0].
    template <int UNROLLED, class Fast, class Slow>
    FPG_DEVICE void for_each_vector(Fast fast, Slow slow) {
        uint32_t failed = 0; // a bit for each vector that needs the slow path
        FPG_UNROLL_BY(UNROLLED)
        for (int i = 0; i < vectors; i++) {
            const position p = position_of(i);
            const source_vector words = held_[0];
            fpg_push(held_, words);
            failed |= (uint32_t)(p.count == length ? !fast(p, words, i) : p.count > 0) << i;
        }
        FPG_NO_UNROLL
        for (int i = 0; failed >> i != 0; i++) {
            if (failed >> i & 1) {
                slow(position_of(i));
            }
        }
    }

    // Gives each block of the tile to one thread, which is the same in every call.
    template <class Visit>
    FPG_DEVICE void for_each_block(Visit visit) const {
        const uint32_t count = blocks_per_unit << (params_.across_bits + params_.down_bits);
        FPG_NO_UNROLL
        for (uint32_t block = fpg_thread_idx(); block < count; block += FPG_BLOCK_THREADS) {
            visit(block);
        }
    }

    // Counts a block's elements. The result means nothing for a block outside the tensor.
    FPG_DEVICE int64_t elements_in(uint32_t block) const {
        const fpg_shape &shape = params_.cast.shape;
        const int64_t rows = fpg_min(block_rows, rows_left_ - down_of(block) * block_rows);
        const int64_t columns =
            fpg_min(block_columns, columns_left_ - across_of(block) * block_columns);
        return (is_matrix ? shape.rows : rows) * (block_columns ? columns : shape.columns);
    }

    // Stores a block's entry in the matrix of scales. Fake quantisation has no such matrix.
    FPG_DEVICE void store(uint32_t block, const fpg_scale_entry &entry) const {
        using blocks = fpg_scale_ops<Scaled>;
        const uint32_t down = down_of(block);
        const uint32_t across = across_of(block);
        const fpg_block_scales &scales = fpg_rounding_quant_of<Cast>(params_.cast).blocks;
        if (!Cast::has_through && down * block_rows < rows_left_ &&
            (!block_columns || across * block_columns < columns_left_)) {
            blocks::store(entry,
                          blocks::address(scales, corner_.batch, corner_.row, corner_.column) +
                              (down * scales.row_stride + across * scales.column_stride));
        }
    }

    // Rounds and stores the tile's elements, each under qparams_of(its block). The last pass must
    // still be in registers.
    template <class Lookup>
    FPG_DEVICE void convert(const fpg_coord &tile, Lookup qparams_of) {
        FPG_NO_UNROLL
        for (int64_t pass = passes() - 1; pass >= 0; pass--) {
            if (pass < passes() - 1) {
                load(tile, pass);
            }
            for_each_vector<shares_scale && !fpg_has_long_body<Cast> ? vectors : 1>(
                [&](const position &p, const source_vector &words, int) {
                    return try_convert(p, words, qparams_of);
                },
                [&](const position &p) {
                    ops.template apply_slow<length>(
                           coord_of(p), [&](int i) { return qparams_of(block_of(p, i)); }, amax_)
                        .store(address_of<To>(params_.cast.destination, p), p.count);
                });
        }
    }

    FPG_DEVICE void publish_amax() const {
        ops.publish(amax_);
    }
};
