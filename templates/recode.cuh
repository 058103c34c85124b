// A group from one format to another, by quick.cuh or by the shared text.
#pragma once

#include "group.cuh"
#include "quick.cuh"

// Floats, with any NaN for NaN. Without QUICK, here and below, there is never a doubt.
template <class Format, bool QUICK, int COUNT>
FPG_DEVICE fpg_group<32, COUNT> fpg_values_of(const fpg_group<fpg_bits<Format>, COUNT> &words,
                                              fpg_doubt &doubt) {
    fpg_group<32, COUNT> values;
    FPG_UNROLL
    for (int i = 0; i < COUNT; i++) {
        const uint32_t word = (uint32_t)words.get(i);
        if constexpr (!QUICK) {
            values.put(i, fpg_exact_bits<Format>(word));
        } else if constexpr (fpg_decodes_in_pairs<Format>) {
            const uint32_t low = fpg_spread<Format, 4, 3>((uint32_t)words.get(i & ~1));
            const uint32_t high = fpg_spread<Format, 4, 3>((uint32_t)words.get(i | 1));
            values.put(
                i, fpg_bits_of(fpg_widen_fp16(fpg_widen_e4m3_pair(low | high << 8) >> i % 2 * 16)));
        } else {
            values.put(i, fpg_bits_of(fpg_quick_value<Format>(word, doubt)));
        }
    }
    return values;
}

template <class Format, int COUNT>
FPG_DEVICE fpg_group<fpg_bits<Format>, COUNT> fpg_round_pairs(const fpg_group<32, COUNT> &values,
                                                              fpg_doubt &doubt) {
    constexpr uint32_t padding = Format::codec().padding_below;
    constexpr int apart = FPG_CVT_BITS(fpg_cvt_of<Format>);
    fpg_group<fpg_bits<Format>, COUNT> words;
    FPG_UNROLL
    for (int i = 0; i < COUNT; i += 2) {
        const uint32_t pair = fpg_quick_pair<Format>(fpg_float_of(values.parts[i]),
                                                     fpg_float_of(values.parts[i + 1]), doubt);
        if constexpr (fpg_bits<Format> == apart) {
            words.put(i, pair << padding, 2);
        } else {
            words.put(i, pair % (1u << apart) << padding);
            words.put(i + 1, pair >> apart << padding);
        }
    }
    return words;
}

// Every element, whatever `at.count` is.
template <class From, class To, bool QUICK, int COUNT>
FPG_DEVICE fpg_group<fpg_bits<To>, COUNT> fpg_recode(const fpg_group<fpg_bits<From>, COUNT> &source,
                                                     const fpg_draws &draws, const fpg_place &at,
                                                     fpg_doubt &doubt) {
    constexpr bool is_quick = QUICK && fpg_bits<From> < 64 && COUNT % 2 == 0;
    fpg_group<32, COUNT> values;
    if constexpr (is_quick) {
        values = fpg_values_of<From, true>(source, doubt);
    }
    if constexpr (is_quick && fpg_rounds_in_pairs<To>) {
        constexpr bool fits =
            fpg_decodes_by_product<From> && From::shortcuts().max <= To::shortcuts().max;
        fpg_doubt groundless;
        return fpg_round_pairs<To>(values, fits ? groundless : doubt);
    } else {
        const uint64_t first =
            To::is_stochastic ? fpg_position(&draws, at.batch, at.row, at.column) : 0;
        fpg_group<fpg_bits<To>, COUNT> words;
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const uint32_t random = To::is_stochastic ? fpg_draw(draws, first, i) : 0;
            if constexpr (!is_quick) {
                words.put(i, fpg_convert<From, To>(source.get(i), random));
            } else if constexpr (fpg_rounds_quickly<To>) {
                words.put(i, fpg_quick_word<To>(fpg_float_of(values.parts[i]), random, doubt));
            } else {
                words.put(i, fpg_convert<fpg_float, To>(values.parts[i], random));
            }
        }
        return words;
    }
}

// Right for any values. Elements past `at.count` become zero.
template <class From, class To, int COUNT>
FPG_DEVICE fpg_group<fpg_bits<To>, COUNT>
fpg_convert_group(const fpg_group<fpg_bits<From>, COUNT> &source, const fpg_draws &draws,
                  const fpg_place &at) {
    fpg_doubt doubt;
    auto result = fpg_recode<From, To, true>(source, draws, at, doubt);
    if (doubt.is_raised) {
        result = fpg_recode<From, To, false>(source, draws, at, doubt);
    }
    result.clear_from(at.count);
    return result;
}
