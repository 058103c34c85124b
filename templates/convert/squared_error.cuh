// The errors that `scale_rule: search` sums for one candidate: it quantises and dequantises each
// value, and takes the term of numeric/scale_search.h.
#pragma once

#include "fpgen/kernels/convert/qparams.cuh"

#include "fpgen/kernels/numeric/scale_search.h"

// A stochastic format's constants also describe rounding to nearest even.
template <class Format>
struct fpg_not_stochastic : Format {
    static constexpr bool is_stochastic = false;
};

template <class Scaled, class Element, bool HAS_EXACT_RECIPROCAL>
struct fpg_squared_error {
    using Rounded = fpg_not_stochastic<Element>;

    fpg_qparams<Scaled> qparams;
    uint32_t normaliser;

    static FPG_DEVICE uint32_t rounded(uint32_t bits) {
        return fpg_exact_bits<Rounded>(fpg_encoded<Rounded>(bits));
    }

    // One value's term. It is right for any input.
    FPG_DEVICE uint32_t of(uint32_t value, uint32_t weight) const {
        const uint32_t decoded = qparams.dequantised(rounded(qparams.unrounded(value)));
        return fpg_error_term(value, decoded, normaliser, weight);
    }

    // Replaces each number by its nearest element, with no code in between where that is possible.
    template <int COUNT>
    static FPG_DEVICE void round(fpg_vec<32, COUNT> &numbers, fpg_guard &guard) {
        if constexpr (fpg_rounds_in_place<Rounded>) {
            fpg_guard_exponent_offset<Rounded>(numbers, guard);
        }
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            uint32_t &bits = numbers.regs[i];
            if constexpr (fpg_rounds_in_place<Rounded>) {
                bits = fpg_round_in_place<Rounded>(bits, guard);
            } else if constexpr (Rounded::fast_paths().rounds_to_integer) {
                const uint32_t code = fpg_fast_encode_integer<Rounded>(fpg_float_of(bits), guard);
                bits = fpg_bits_of(fpg_fast_decode<Rounded>(code, guard));
            } else {
                guard.require_at_most(0x1.FFFFFEp127f, fpg_float_of(bits));
                bits = rounded(bits);
            }
        }
    }

    // The sum of a vector's terms, by the fast path. A value that is not finite fails the guard.
    template <int COUNT>
    FPG_DEVICE uint64_t of_vector(const fpg_vec<32, COUNT> &values,
                                  const fpg_vec<32, COUNT> &weights, fpg_guard &guard) const {
        fpg_vec<32, COUNT> decoded = values;
        qparams.template quantise<true, HAS_EXACT_RECIPROCAL, fpg_ignores_tiny<Rounded>>(decoded,
                                                                                         guard);
        round(decoded, guard);
        qparams.template dequantise<true>(decoded, guard);
        uint64_t terms = 0;
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            guard.require_at_most(0x1.FFFFFEp127f, fpg_float_of(decoded.regs[i]));
            terms += fpg_error_term(values.regs[i], decoded.regs[i], normaliser, weights.regs[i]);
        }
        return terms;
    }
};
