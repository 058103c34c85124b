// Reads a cast's source as floats: it decodes the elements, applies their scales, and runs the
// prologue.
#pragma once

#include "fpgen/kernels/convert/convert_vector.cuh"
#include "fpgen/kernels/convert/qparams.cuh"

// A prologue is the hook by which other code fuses its own work into a cast, as an epilogue does
// for a GEMM. It reads its arguments from `params.hook`. This one does nothing, and others derive
// from it.
struct fpg_no_prologue {
    static constexpr bool changes_values = false;

    // Whether the whole kernel should return at once.
    static FPG_DEVICE bool skips(const fpg_hook_params &) {
        return false;
    }

    // Changes a vector of the source's values, after the source's scales have been applied.
    template <bool FAST, int COUNT>
    static FPG_DEVICE void apply(const fpg_hook_params &, fpg_vec<32, COUNT> &, const fpg_coord &,
                                 fpg_guard &) {}

    // Prefetches whatever apply() will read for the vector at a coordinate.
    static FPG_DEVICE void prefetch(const fpg_hook_params &, const fpg_coord &) {}
};

// Raises each half of `largest` to the magnitudes in that half of the vector's registers.
template <int COUNT>
FPG_DEVICE uint32_t fpg_largest_pair(uint32_t largest, const fpg_vec<16, COUNT> &words) {
    FPG_UNROLL
    for (const uint32_t pair : words.regs) {
        largest = fpg_max_u16x2(largest, pair & ~fpg_half2_signs);
    }
    return largest;
}

// Decodes the larger of two such magnitudes.
template <class Format>
FPG_DEVICE float fpg_larger_half(uint32_t pair) {
    fpg_guard none; // bf16 and fp16 decode without one
    return fpg_fast_decode<Format>(fpg_max(pair >> 16, pair & 0xFFFF), none);
}

template <class Cast>
class fpg_source_reader {
    using From = typename Cast::from;
    using Scaled = typename Cast::from_scaled;
    using Prologue = typename Cast::prologue;
    using blocks = fpg_scale_ops<Scaled>;
    using measured = fpg_scale_ops<typename Cast::scaled>;

    const fpg_view &view_;
    const fpg_hook_params &hook_;
    fpg_scale_factor scale_;

    FPG_DEVICE fpg_qparams<Scaled> qparams_at(const fpg_coord &at, int index) const {
        const int64_t column = at.column + index;
        const uint32_t tensor_scale = scale_.bits();
        const uint8_t *entry = Cast::transposes
                                   ? blocks::address(view_.quant.blocks, at.batch, column, at.row)
                                   : blocks::address(view_.quant.blocks, at.batch, at.row, column);
        if constexpr (Cast::omits_source_scales) {
            return fpg_qparams<Scaled>::of(fpg_bits_of(1.0f), blocks::load_offset(entry), nullptr);
        } else {
            return fpg_qparams<Scaled>::load(entry,
                                             Cast::has_source_scale ? &tensor_scale : nullptr);
        }
    }

    static FPG_DEVICE uint32_t finite_or_zero(uint32_t magnitude, bool finite_only) {
        return finite_only && magnitude > 0x7F7FFFFFu ? 0 : magnitude;
    }

public:
    // Whether the values come from arithmetic, and not only from decoding.
    static constexpr bool is_computed =
        Cast::has_source_scale || fpg_is_scaled<Scaled> || Prologue::changes_values;

    // The magnitudes of bf16 and fp16 sort like their bits, so amax needs no decoding.
    static constexpr bool sorts_like_bits =
        !is_computed && (From::fast_paths().is_f32_prefix || From::fast_paths().is_fp16_prefix) &&
        fpg_bits<From> == 16 && From::codec().magnitude_bits == 15 && From::codec().is_signed;

    FPG_DEVICE explicit fpg_source_reader(const fpg_cast_params &params)
        : view_(params.source), hook_(params.hook) {
        if constexpr (Cast::has_source_scale) {
            scale_ = {*view_.quant.tensor_scale, 0};
        }
    }

    FPG_DEVICE void prefetch(const fpg_coord &at) const {
        Prologue::prefetch(hook_, at);
    }

    // Turns a whole vector of the source's words into the bits of floats.
    template <bool FAST, int COUNT>
    FPG_DEVICE fpg_vec<32, COUNT> values(const fpg_vec<fpg_bits<From>, COUNT> &words,
                                         const fpg_coord &at, fpg_guard &guard) const {
        auto values = fpg_decode_vector<From, FAST>(words, guard);
        if constexpr (fpg_is_scaled<Scaled>) {
            constexpr fpg_rule r = Scaled::rule();
            fpg_for_each_scale<(Cast::transposes ? r.block_rows : r.block_columns) % COUNT == 0>(
                values, [&](int index) { return qparams_at(at, index); },
                [&](auto &some, const auto &block) {
                    block.template dequantise<FAST>(some, guard);
                });
        } else if constexpr (Cast::has_source_scale) {
            scale_.multiply<FAST>(values);
        }
        Prologue::template apply<FAST>(hook_, values, at, guard);
        return values;
    }

    // Loads one element. Coordinates are the destination's, here and above.
    FPG_DEVICE fpg_vec<fpg_bits<From>, 1> word_at(const fpg_coord &at) const {
        fpg_vec<fpg_bits<From>, 1> one;
        one.put(0, fpg_read_one<From>(
                       fpg_row_address(&view_, at.batch, Cast::transposes ? at.column : at.row),
                       Cast::transposes ? at.row : at.column));
        return one;
    }

    FPG_DEVICE float value_at(const fpg_coord &at) const {
        fpg_guard none;
        return fpg_float_of(values<false>(word_at(at), at, none).regs[0]);
    }

    // The bits of one element's magnitude, as the destination's scale rule counts it.
    FPG_DEVICE uint32_t magnitude_at(const fpg_coord &at, bool finite_only) const {
        return finite_or_zero(measured::magnitude(fpg_bits_of(value_at(at))), finite_only);
    }

    // The largest such magnitude in a whole vector, by the fast path. NaN and Inf fail the guard.
    template <int COUNT>
    FPG_DEVICE uint32_t largest(const fpg_vec<fpg_bits<From>, COUNT> &words, const fpg_coord &at,
                                fpg_guard &guard) const {
        uint32_t largest = 0;
        if constexpr (sorts_like_bits && Cast::scaled::rule().short_end == 0) {
            largest = fpg_bits_of(fpg_larger_half<From>(fpg_largest_pair(0, words)));
        } else {
            const auto floats = values<true>(words, at, guard);
            FPG_UNROLL
            for (const uint32_t bits : floats.regs) {
                largest = fpg_max(largest, measured::magnitude(bits));
            }
        }
        guard.require(largest <= 0x7F7FFFFFu);
        return largest;
    }
};
