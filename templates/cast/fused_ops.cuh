// The operations that a cast applies to a vector between its load and its store. Every cast kernel
// uses them. runtime/call/cast.h defines their arithmetic.
//
//     words -> decode -> x source scales -> prologue -> amax -> / scales -> round to `to` -> words
//              '--------- cast/source.cuh ---------'                |             ^
//                         fake quantisation only:                   v             |
//                         round to `through` -> decode -> x scales -> / destination scale
//
// With FAST set, a function is right only if its guard does not fail (convert/fast_path.cuh).
#pragma once

#include "fpgen/kernels/cast/amax.cuh"
#include "fpgen/kernels/cast/traits.cuh"
#include "fpgen/kernels/numeric/amax_history.h"

// One thread's running amax, in its two forms.
struct fpg_cast_amax {
    fpg_amax amax;      // for the caller; NaN and Inf count
    fpg_amax finite;    // for the history; NaN and Inf do not count
    uint32_t pairs = 0; // a part of `amax` that is still two 16-bit magnitudes of the source
};

template <class Cast>
class fpg_fused_ops {
    using From = typename Cast::from;
    using Through = typename Cast::through;
    using To = typename Cast::to;
    using Scaled = typename Cast::scaled;
    using blocks = fpg_scale_ops<Scaled>;
    using qparams = fpg_qparams<Scaled>;

    static constexpr bool has_blocks = fpg_is_scaled<Scaled>;
    static constexpr bool has_tensor_scale =
        Cast::has_through ? Cast::has_through_scale : Cast::has_destination_scale;
    static constexpr bool divides_first = has_blocks || has_tensor_scale;

    // Whether a bf16 source is scaled in packed pairs, without widening it to f32. Its product with
    // a power of two is exact in bf16, or else so small that it rounds to zero anyway.
    static constexpr bool scales_pairs =
        FPG_ARCHITECTURE >= 80 && Cast::has_exact_reciprocals && !Cast::has_through &&
        !qparams::has_offset && !Cast::has_amax && !Cast::has_history &&
        !fpg_source_reader<Cast>::is_computed && fpg_bits<From> == 16 &&
        From::fast_paths().is_f32_prefix && From::codec().magnitude_bits == 15 &&
        fpg_rounds_by_addition<To> && To::fast_paths().bias < 100 &&
        !To::codec().infinity_passes_limit;

    // Whether the fast path finds amax in packed pairs. Their maximum is one instruction from
    // sm_90.
    static constexpr bool tracks_pairs =
        FPG_ARCHITECTURE >= 90 && Cast::has_amax && fpg_source_reader<Cast>::sorts_like_bits;

    const fpg_cast_params &params_;
    fpg_scale_factor tensor_scale_, last_scale_; // the latter is the destination's, after `through`
    uint32_t tensor_bits_ = 0;

    // IS_COMPUTED says that the values came from fast arithmetic, which may be wrong where its
    // result is not finite. The guard must then reject such values.
    template <class Format, bool FAST, bool IS_COMPUTED, int COUNT>
    FPG_DEVICE auto round(const fpg_vec<32, COUNT> &values, const fpg_coord &at,
                          fpg_guard &guard) const {
        if constexpr (FAST && IS_COMPUTED && !fpg_encode_rejects_specials<Format>) {
            FPG_UNROLL
            for (int i = 0; i < COUNT; i++) { // a range-based loop may not unroll, and would spill
                guard.require_at_most(0x1.FFFFFEp127f, fpg_float_of(values.regs[i]));
            }
        }
        return fpg_try_convert_vector<fpg_float, Format, FAST>(values, params_.rng, at, guard);
    }

    // Fake quantisation: rounds the values to `through` and decodes them again.
    template <bool FAST, int COUNT>
    FPG_DEVICE void fake_quantise(fpg_vec<32, COUNT> &values, const fpg_coord &at,
                                  fpg_guard &guard) const {
        if constexpr (FAST && fpg_rounds_in_place<Through>) {
            fpg_guard_exponent_offset<Through>(values, guard);
            FPG_UNROLL
            for (uint32_t &bits : values.regs) {
                bits = fpg_round_in_place<Through>(bits, guard);
            }
        } else {
            constexpr bool is_computed = fpg_source_reader<Cast>::is_computed || divides_first;
            const auto words = round<Through, FAST, is_computed>(values, at, guard);
            values = fpg_decode_vector<Through, FAST>(words, guard);
        }
    }

    // A fast product is wrong only where it is Inf in place of f32's largest value, and most cvt
    // instructions round those two alike. NaN passes, since it is what an unsigned format may make
    // of ordinary negative numbers.
    template <int COUNT>
    static FPG_DEVICE void guard_products(const fpg_vec<32, COUNT> &values, fpg_guard &guard) {
        constexpr bool rounds_alike = fpg_rounds_in_pairs<To> && !To::codec().infinity_passes_limit;
        if constexpr (!fpg_encode_rejects_specials<To> && !rounds_alike) {
            FPG_UNROLL
            for (int i = 0; i < COUNT; i++) {
                guard.require(!(fpg_fabs(fpg_float_of(values.regs[i])) > 0x1.FFFFFEp127f));
            }
        }
    }

    // When a cast stages a GEMM's operand, the MMA type may lose a value that is subnormal in f32,
    // or that had to be clamped to stay finite. Such a value leaves the fast path, and the slow
    // path reports it.
    template <bool FAST>
    FPG_DEVICE void report_extreme(float value, fpg_guard &guard) const {
        constexpr float highest = 0x1.FEp127f;
        if constexpr (FAST) {
            guard.require_not_tiny(0x1p-126f, fpg_vec<32, 1>{{fpg_bits_of(value)}});
            guard.require_at_most(highest, value);
        } else {
            const float magnitude = fpg_fabs(value);
            if ((magnitude > 0 && magnitude < 0x1p-126f) ||
                (magnitude > highest && magnitude <= 0x1.FFFFFEp127f)) {
                *params_.extremes = 1;
            }
        }
    }

    template <bool FAST, int COUNT>
    FPG_DEVICE void track(const fpg_vec<32, COUNT> &values, fpg_cast_amax &running,
                          fpg_guard &guard) const {
        FPG_UNROLL
        for (const uint32_t bits : values.regs) {
            const float value = fpg_float_of(bits);
            if constexpr (Cast::has_amax && !(FAST && tracks_pairs)) {
                running.amax.add(value);
            }
            if constexpr (Cast::has_history) {
                const float counted = fpg_float_of(fpg_scale_ops<Scaled>::magnitude(bits));
                running.finite.add(counted <= 0x1.FFFFFEp127f ? counted : 0);
            }
            if constexpr (Cast::reports_extremes) {
                report_extreme<FAST>(value, guard);
            }
        }
    }

    template <bool FAST, int COUNT>
    static FPG_DEVICE void divide(fpg_vec<32, COUNT> &values, const qparams &block,
                                  fpg_guard &guard) {
        constexpr bool ignores_tiny =
            Cast::has_through ? fpg_ignores_tiny<Through> : fpg_ignores_tiny<To>;
        if constexpr (has_blocks) {
            block.template quantise<FAST, Cast::has_exact_reciprocals, ignores_tiny>(values, guard);
        } else {
            block.scale.template divide<FAST, ignores_tiny>(values, guard);
        }
    }

    // Every operation that follows the reading of the source.
    template <bool FAST, int COUNT, class Lookup>
    FPG_DEVICE auto compute(fpg_vec<32, COUNT> values, const fpg_coord &at, Lookup scale_of,
                            fpg_cast_amax &running, fpg_guard &guard) const {
        constexpr bool shares_scale = Scaled::rule().block_columns % COUNT == 0;
        track<FAST>(values, running, guard);
        if constexpr (divides_first) {
            fpg_for_each_scale<shares_scale>(
                values, scale_of,
                [&](auto &some, const qparams &block) { divide<FAST>(some, block, guard); });
        }
        if constexpr (!Cast::has_through) {
            constexpr bool is_computed = divides_first || fpg_source_reader<Cast>::is_computed;
            return round<To, FAST, is_computed>(values, at, guard);
        } else {
            fake_quantise<FAST>(values, at, guard);
            if constexpr (divides_first) {
                fpg_for_each_scale<shares_scale>(values, scale_of,
                                                 [&](auto &some, const qparams &block) {
                                                     block.template dequantise<FAST>(some, guard);
                                                 });
            }
            if constexpr (Cast::has_destination_scale) {
                last_scale_.divide<FAST>(values, guard);
            } else if constexpr (FAST && divides_first) {
                guard_products(values, guard);
            }
            return round<To, FAST, Cast::has_destination_scale>(values, at, guard);
        }
    }

public:
    const fpg_source_reader<Cast> source;

    FPG_DEVICE explicit fpg_fused_ops(const fpg_cast_params &params)
        : params_(params), source(params) {
        if constexpr (has_tensor_scale) {
            tensor_scale_ = fpg_scale_factor(*fpg_rounding_quant_of<Cast>(params).tensor_scale);
            tensor_bits_ = tensor_scale_.bits();
        }
        if constexpr (Cast::has_through && Cast::has_destination_scale) {
            last_scale_ = fpg_scale_factor(*params.destination.quant.tensor_scale);
        }
    }

    // The bits of the tensor scale that the cast divides by, or null if there is none.
    FPG_DEVICE const uint32_t *tensor_scale() const {
        return has_tensor_scale ? &tensor_bits_ : nullptr;
    }

    // Applies the scale rule to the bits of a block's amax, and returns the scale as it is stored.
    FPG_DEVICE auto word_for(uint32_t amax) const {
        return blocks::choose(amax, tensor_scale());
    }

    // Decodes a block's entry, and includes the tensor scale.
    FPG_DEVICE qparams qparams_for(const fpg_scale_entry &entry) const {
        return qparams::of(blocks::scale_of(entry), blocks::offset_of(entry), tensor_scale())
            .template with_reciprocal<Cast::has_exact_reciprocals>();
    }

    // Loads what quantises element `index` of the vector at `at`.
    FPG_DEVICE qparams stored_scale(const fpg_coord &at, int index) const {
        if constexpr (has_blocks) {
            return qparams_for(blocks::entry_at(blocks::address(
                fpg_rounding_quant_of<Cast>(params_).blocks, at.batch, at.row, at.column + index)));
        } else {
            return {tensor_scale_};
        }
    }

    // Converts a whole vector. `scale_of(i)` gives the qparams of element i. If the fast path
    // fails, the amax that it found is invalid too.
    template <bool FAST, int COUNT, class Lookup>
    FPG_DEVICE auto apply(const fpg_vec<fpg_bits<From>, COUNT> &words, const fpg_coord &at,
                          Lookup scale_of, fpg_cast_amax &running, fpg_guard &guard) const {
        if constexpr (fpg_is_plain<Cast>) {
            return fpg_try_convert_vector<From, To, FAST>(words, params_.rng, at, guard);
        } else if constexpr (fpg_bits<From> == 64) { // f64 takes no scale, and is rounded only once
            const auto rounded =
                fpg_try_convert_vector<From, Through, FAST>(words, params_.rng, at, guard);
            return fpg_try_convert_vector<Through, To, FAST>(rounded, params_.rng, at, guard);
        } else if constexpr (FAST && scales_pairs && Scaled::rule().block_columns % COUNT == 0) {
            const uint32_t reciprocals =
                (fpg_bits_of(scale_of(0).scale.reciprocal()) >> 16) * 0x10001u;
            auto quotients = words;
            FPG_UNROLL
            for (uint32_t &pair : quotients.regs) {
                pair = fpg_bf16x2_ops::multiply(pair, reciprocals);
            }
            return fpg_try_convert_vector<From, To, true>(quotients, params_.rng, at, guard);
        } else {
            if constexpr (FAST && tracks_pairs) {
                running.pairs = fpg_largest_pair(running.pairs, words);
            }
            return compute<FAST>(source.template values<FAST>(words, at, guard), at, scale_of,
                                 running, guard);
        }
    }

    // The same, with the scales that are stored in memory.
    template <bool FAST, int COUNT>
    FPG_DEVICE auto apply(const fpg_vec<fpg_bits<From>, COUNT> &words, const fpg_coord &at,
                          fpg_cast_amax &running, fpg_guard &guard) const {
        return apply<FAST>(
            words, at, [&](int index) { return stored_scale(at, index); }, running, guard);
    }

    // The slow path. It loads and converts a vector of any length at any alignment, and is right
    // for any values. It is not unrolled, since that would double the compile time.
    template <int COUNT, class Lookup>
    FPG_DEVICE auto apply_slow(const fpg_coord &at, Lookup scale_of, fpg_cast_amax &running) const {
        fpg_vec<fpg_bits<To>, COUNT> words;
        FPG_NO_UNROLL
        for (int i = 0; i < COUNT; i++) {
            uint64_t word = 0;
            if (i < at.count) {
                const fpg_coord here = {at.batch, at.row, at.column + i, 1};
                fpg_guard none;
                word =
                    apply<false>(
                        source.word_at(here), here, [&](int) { return scale_of(i); }, running, none)
                        .get(0);
            }
            words.push(word);
        }
        return words;
    }

    template <int COUNT>
    FPG_DEVICE auto apply_slow(const fpg_coord &at, fpg_cast_amax &running) const {
        return apply_slow<COUNT>(
            at, [&](int index) { return stored_scale(at, index); }, running);
    }

    // Counts a vector towards amax without converting it.
    template <int COUNT>
    FPG_DEVICE void observe(const fpg_vec<fpg_bits<From>, COUNT> &words, const fpg_coord &at,
                            fpg_cast_amax &running) const {
        fpg_guard none;
        track<false>(source.template values<false>(words, at, none), running, none);
    }

    // Writes amax to memory. Every lane of the warp must call this, after its last vector.
    FPG_DEVICE void publish(fpg_cast_amax running) const {
        if constexpr (tracks_pairs) {
            running.amax.add(fpg_larger_half<From>(running.pairs));
        }
        if constexpr (Cast::has_amax) {
            running.amax.publish(params_.amax);
        }
        if constexpr (Cast::has_history) {
            running.finite.publish(&params_.history->observed);
        }
    }
};
