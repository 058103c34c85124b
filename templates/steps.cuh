// What a cast does to a group between its load and its store. runtime/core/cast.h lists the steps.
//
// A `Cast` is a type, as cast.cu.in writes it: three formats, and a flag for each optional step.
#pragma once

#include "amax.cuh"
#include "recode.cuh"

template <class From, class To>
struct fpg_plain_cast {
    using from = From;
    using through = fpg_float;
    using to = To;
    static constexpr bool has_through = false;
    static constexpr bool has_source_scale = false;
    static constexpr bool has_through_scale = false;
    static constexpr bool has_destination_scale = false;
    static constexpr bool has_amax = false;
};

template <class Format>
constexpr bool fpg_rounds_briefly =
    fpg_bits<Format> < 64 && !Format::is_stochastic &&
    (fpg_rounds_quickly<Format> || Format::takes_decoded_bits || Format::is_integer);

// Whether a group takes so many instructions that unrolling would only slow the compiler.
template <class Cast>
constexpr bool fpg_is_long =
    fpg_bits<typename Cast::from> == 64 || !fpg_rounds_briefly<typename Cast::through> ||
    !fpg_rounds_briefly<typename Cast::to> ||
    Cast::has_through + Cast::has_through_scale + Cast::has_source_scale +
            Cast::has_destination_scale >
        2;

// A QUICK result that is not finite may be wrong. The rounding that follows must doubt it.
class fpg_scale {
    static constexpr float largest_ = 0x1.FFFFFEp127f;
    float scale_ = 1;
    float reciprocal_ = 1;
    float least_ = 1; // the remainder of a smaller dividend, or its quotient, could underflow

public:
    FPG_DEVICE void load(const float *address) {
        scale_ = *address;
        const bool is_ordinary = scale_ >= 0x1p-126f && scale_ <= 0x1p125f;
        reciprocal_ = is_ordinary ? fpg_divide(1, scale_) : fpg_float_of(0x7FC00000u);
        least_ = scale_ > 0x1p24f ? fpg_multiply(scale_, 0x1p-124f) : 0x1p-100f;
    }

    template <bool QUICK, int COUNT>
    FPG_DEVICE void multiply(fpg_group<32, COUNT> &values) const {
        FPG_UNROLL
        for (uint32_t &bits : values.parts) {
            const float value = fpg_float_of(bits);
            const float product = fpg_multiply(value, scale_);
            const bool overflows = !QUICK && fpg_absolute(product) > largest_ &&
                                   fpg_absolute(value) <= largest_ &&
                                   fpg_absolute(scale_) <= largest_;
            bits = fpg_bits_of(product) - overflows; // the float before Inf is the largest
        }
    }

    // One correction by its remainder turns the product with a correctly rounded reciprocal into
    // the correctly rounded quotient. The signs are arranged so that -0 stays -0.
    template <bool QUICK, int COUNT>
    FPG_DEVICE void divide(fpg_group<32, COUNT> &values, fpg_doubt &doubt) const {
        FPG_UNROLL
        for (uint32_t &bits : values.parts) {
            const float value = fpg_float_of(bits);
            if constexpr (QUICK) {
                const float estimate = fpg_multiply(value, reciprocal_);
                const float excess = fpg_multiply_add(estimate, scale_, fpg_negated(value));
                bits = fpg_bits_of(fpg_multiply_add(fpg_negated(excess), reciprocal_, estimate));
                doubt.below(least_, value);
            } else {
                bits = fpg_bits_of(fpg_divide(value, scale_));
            }
        }
    }
};

template <class Cast>
class fpg_steps {
    using From = typename Cast::from;
    using Through = typename Cast::through;
    using To = typename Cast::to;

    const fpg_cast_job &job_;
    fpg_scale source_scale_, through_scale_, destination_scale_;

    template <class Format, bool QUICK, bool IS_COMPUTED, int COUNT>
    FPG_DEVICE auto round(const fpg_group<32, COUNT> &values, const fpg_place &at,
                          fpg_doubt &doubt) const {
        if constexpr (QUICK && IS_COMPUTED && !fpg_rounding_doubts<Format>) {
            FPG_UNROLL
            for (const uint32_t bits : values.parts) {
                doubt.beyond(0x1.FFFFFEp127f, fpg_float_of(bits));
            }
        }
        return fpg_recode<fpg_float, Format, QUICK>(values, job_.draws, at, doubt);
    }

    template <bool QUICK, int COUNT>
    FPG_DEVICE void pass_through(fpg_group<32, COUNT> &values, const fpg_place &at,
                                 fpg_doubt &doubt) const {
        if constexpr (QUICK && fpg_rounds_in_place<Through>) {
            FPG_UNROLL
            for (uint32_t &bits : values.parts) {
                bits = fpg_round_in_place<Through>(bits, doubt);
            }
        } else {
            constexpr bool is_computed = Cast::has_source_scale || Cast::has_through_scale;
            const auto words = round<Through, QUICK, is_computed>(values, at, doubt);
            values = fpg_values_of<Through, QUICK>(words, doubt);
        }
    }

    template <bool QUICK, int COUNT>
    FPG_DEVICE auto compute(fpg_group<32, COUNT> values, const fpg_place &at, fpg_amax &amax,
                            fpg_doubt &doubt) const {
        if constexpr (Cast::has_source_scale) {
            source_scale_.multiply<QUICK>(values);
        }
        if constexpr (Cast::has_amax) {
            FPG_UNROLL
            for (const uint32_t bits : values.parts) {
                amax.note(fpg_float_of(bits));
            }
        }
        if constexpr (Cast::has_through) {
            if constexpr (Cast::has_through_scale) {
                through_scale_.divide<QUICK>(values, doubt);
            }
            pass_through<QUICK>(values, at, doubt);
            if constexpr (Cast::has_through_scale) {
                through_scale_.multiply<QUICK>(values);
            }
        }
        if constexpr (Cast::has_destination_scale) {
            destination_scale_.divide<QUICK>(values, doubt);
        }
        constexpr bool is_computed =
            Cast::has_destination_scale ||
            (Cast::has_through ? Cast::has_through_scale : Cast::has_source_scale);
        return round<To, QUICK, is_computed>(values, at, doubt);
    }

public:
    FPG_DEVICE explicit fpg_steps(const fpg_cast_job &job) : job_(job) {
        if constexpr (Cast::has_source_scale) {
            source_scale_.load(job.source.scale);
        }
        if constexpr (Cast::has_through_scale) {
            through_scale_.load(job.through_scale);
        }
        if constexpr (Cast::has_destination_scale) {
            destination_scale_.load(job.destination.scale);
        }
    }

    // After a doubt, what `amax` has noted is as unsure as the result.
    template <bool QUICK, int COUNT>
    FPG_DEVICE auto take(const fpg_group<fpg_bits<From>, COUNT> &words, const fpg_place &at,
                         fpg_amax &amax, fpg_doubt &doubt) const {
        if constexpr (!Cast::has_through && !Cast::has_source_scale &&
                      !Cast::has_destination_scale && !Cast::has_amax) {
            return fpg_recode<From, To, QUICK>(words, job_.draws, at, doubt);
        } else if constexpr (fpg_bits<From> == 64) { // it takes no scale, and is rounded once
            const auto rounded = fpg_recode<From, Through, QUICK>(words, job_.draws, at, doubt);
            return fpg_recode<Through, To, QUICK>(rounded, job_.draws, at, doubt);
        } else {
            return compute<QUICK>(fpg_values_of<From, QUICK>(words, doubt), at, amax, doubt);
        }
    }

    // Reads a group of any length at any alignment, and is right for any values. It takes one
    // element at a time, since unrolling it would double the time to compile.
    template <int COUNT, bool TRANSPOSED>
    FPG_DEVICE auto take_carefully(const fpg_place &at, fpg_amax &amax) const {
        const uint8_t *line = fpg_line(&job_.source, at.batch, TRANSPOSED ? at.column : at.row);
        fpg_group<fpg_bits<To>, COUNT> words;
        FPG_NO_UNROLL
        for (int i = 0; i < COUNT; i++) {
            uint64_t word = 0;
            if (i < at.count) {
                const fpg_place here = {at.batch, at.row, at.column + i, 1};
                fpg_group<fpg_bits<From>, 1> one;
                one.put(0, fpg_read_one<From>(line, TRANSPOSED ? here.row : here.column));
                line += TRANSPOSED ? job_.source.line_stride : 0;
                fpg_doubt none;
                word = take<false>(one, here, amax, none).get(0);
            }
            words.push(word);
        }
        return words;
    }
};
