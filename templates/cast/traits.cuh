// The type that describes a cast to its kernel, and what follows from it at compile time.
#pragma once

#include "fpgen/kernels/cast/source.cuh"

// A `Cast` is a type like this one, which instance/cast.cu.in writes. It has the formats of an
// fpg_cast_call, and a flag for each optional operation.
template <class From, class To>
struct fpg_plain_cast {
    using from = From;
    using through = fpg_float;
    using to = To;
    using from_scaled = fpg_unscaled;
    using scaled = fpg_unscaled;
    using prologue = fpg_no_prologue;
    static constexpr bool transposes = false;
    static constexpr bool has_through = false;
    static constexpr bool has_source_scale = false;
    static constexpr bool has_through_scale = false;
    static constexpr bool has_destination_scale = false;
    static constexpr bool has_amax = false;
    static constexpr bool has_history = false;
    static constexpr bool has_exact_reciprocals = false; // multiplying by 1 / scale is exact
    static constexpr bool reports_extremes = false;      // see fpg_cast_params::extremes
    static constexpr bool scales_only = false;           // no element is written
    static constexpr bool has_importance = false;        // see fpg_cast_params::importance
    static constexpr bool omits_source_scales = false;   // only the zero points are applied
};

// The scales of the format that the cast rounds to first: `through` if there is one, or else `to`.
template <class Cast>
FPG_DEVICE const fpg_quantisation &fpg_rounding_quant_of(const fpg_cast_params &params) {
    return Cast::has_through ? params.through : params.destination.quant;
}

// Whether rounding to the format takes only a few instructions.
template <class Format>
constexpr bool fpg_has_short_encode = fpg_bits<Format> < 64 && !Format::is_stochastic &&
                                      (fpg_has_fast_encode<Format> || Format::takes_decoded_bits);

// Whether a vector takes so many instructions that unrolling would only slow the compiler.
template <class Cast>
constexpr bool fpg_has_long_body =
    fpg_bits<typename Cast::from> == 64 || !fpg_has_short_encode<typename Cast::through> ||
    !fpg_has_short_encode<typename Cast::to> ||
    Cast::has_through + Cast::has_through_scale + Cast::has_source_scale +
            Cast::has_destination_scale >
        2;

// Whether the cast only converts each element.
template <class Cast>
constexpr bool fpg_is_plain =
    !Cast::has_through && !fpg_is_scaled<typename Cast::scaled> && !Cast::has_destination_scale &&
    !Cast::has_amax && !fpg_source_reader<Cast>::is_computed;

// The thread blocks that usually fit on an SM without spilling: three have 80 registers a thread,
// and two have 128. Results of up to 16 bits take few registers. A transposing cast holds a whole
// patch, so it has less room for decoding and for fused operations. A search holds its weights.
template <class Cast>
constexpr FPG_INLINE int fpg_blocks_that_fit() {
    using From = typename Cast::from;
    constexpr bool is_short = !fpg_has_long_body<Cast> && !Cast::prologue::changes_values;
    constexpr bool narrows = fpg_bits<From> >= 16 && fpg_bits<typename Cast::to> <= 16 &&
                             !fpg_is_scaled<typename Cast::from_scaled>;
    if (Cast::scaled::rule().candidates != 0 && !Cast::transposes) {
        return 2;
    }
    if (!Cast::transposes) {
        return is_short && (narrows || fpg_is_scaled<typename Cast::scaled>) ? 3 : 2;
    }
    if (fpg_is_plain<Cast>) {
        return is_short && narrows && From::fast_paths().is_f32_prefix ? 3 : 2;
    }
    return FPG_ARCHITECTURE >= 89 && !Cast::has_through ? 2 : 1;
}

// The second argument of __launch_bounds__. Without it, the compiler may use so many registers that
// too few loads are in flight. One thread block alone would even load and convert by turns.
//
// Only ptxas knows what fits for a given format and GPU. If the kernel spills, fpg_compile tries
// again with `fewer` raised.
template <class Cast>
constexpr FPG_INLINE int fpg_min_blocks_per_sm(int fewer) {
    const int blocks = fpg_blocks_that_fit<Cast>() - fewer;
    return blocks > 1 ? blocks : 1;
}
