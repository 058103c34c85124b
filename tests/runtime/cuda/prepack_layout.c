// The layout of prepacked weights, for random formats.
#include "support/testing.h"

#include <math.h>

#include "cuda/gemm/prepack/prepack_layout.h"

static fpg_prepack_layout packing_of(const char *activations, const fpg_format *weights) {
    fpg_prepack_layout prepack;
    MUST(fpg_choose_prepack_layout(90, shipped(activations), weights, false, &prepack));
    return prepack;
}

// Every stored bit belongs to exactly one bit of one pair.
static void assert_fills_its_words(const fpg_prepack_layout *prepack) {
    fpg_bit_field pieces[FPG_MAX_BIT_FIELDS];
    uint32_t words[FPG_MAX_PREPACKED_BITS] = {0};
    uint32_t pairs[FPG_FRAGMENT_REGISTERS] = {0};
    for (int i = fpg_list_bit_fields(prepack, pieces); i-- > 0;) {
        const fpg_bit_field *p = &pieces[i];
        const uint32_t stored = p->mask >> p->rotation | p->mask << (-p->rotation & 31);
        assert_int_equal((words[p->word] & stored) | (pairs[p->pair] & p->mask), 0);
        words[p->word] |= stored;
        pairs[p->pair] |= p->mask;
    }
    for (int word = 0; word < FPG_MAX_PREPACKED_BITS; word++) {
        assert_int_equal(words[word], word < prepack->width ? UINT32_MAX : 0);
    }
    const fpg_codec *f = &prepack->mma.b.shifted->codec;
    const uint32_t fields = f->magnitude_mask << prepack->shift | (f->is_signed ? 0x8000 : 0);
    for (int pair = 0; pair < FPG_FRAGMENT_REGISTERS; pair++) {
        assert_int_equal(pairs[pair], fields * 0x10001u);
    }
    assert_int_equal(fields * 0x10001u & prepack->fill, 0);
}

TEST(no_bit_is_wasted_at_any_width) {
    unsigned widths = 0;
    for (uint64_t seed = 0; seed < 1500; seed++) {
        const fpg_prepack_layout prepack =
            packing_of(seed % 2 ? "fp16" : "bf16", random_format(seed));
        if (prepack.width) {
            assert_fills_its_words(&prepack);
            widths |= 1u << prepack.width;
        }
    }
    assert_int_equal(widths & ~3u, (2u << FPG_MAX_PREPACKED_BITS) - 4);
}

TEST(only_special_codes_need_fixups) {
    static const struct {
        const char *activations, *weights;
        int count;
    } known[] = {
        {"fp16", "e2m1", 0},     {"bf16", "e3m2", 0}, {"fp16", "e5m2", 0}, {"fp16", "e4m3", 2},
        {"bf16", "e4m3fnuz", 1}, {"bf16", "e5m2", 8}, {"bf16", "e8m0", 2},
    };
    for (size_t i = 0; i < FPG_COUNT(known); i++) {
        const fpg_prepack_layout prepack =
            packing_of(known[i].activations, shipped(known[i].weights));
        fpg_prepack_params params = {0};
        assert_int_equal(fpg_find_fixups(&prepack, params.fixup_codes), known[i].count > 0);
        int count = 0;
        for (size_t word = 0; word < FPG_COUNT(params.fixup_codes); word++) {
            count += __builtin_popcount(params.fixup_codes[word]);
        }
        assert_int_equal(count, known[i].count);
    }
}

static bool holds(const fpg_format *type, double value) {
    const fpg_description *d = &type->description;
    const int exponent = (int)fpg_larger(ilogb(value), 1 - d->bias);
    const double steps = ldexp(value, d->mantissa_bits - exponent);
    return exponent <= d->bias && steps == floor(steps);
}

// Tries every weight with every scale that needs no fix-up, as if the matrix had the largest one.
static void assert_folds_exactly(const fpg_format *weights, const fpg_prepack_layout *prepack) {
    const fpg_format *type = prepack->mma.b.mma_format;
    const fpg_format *scale = fpg_scale_of(weights);
    const int exponent = fpg_fold_exponent(prepack, prepack->max_scale_exponent);
    const double normal = ldexp(1, 1 - type->description.bias - prepack->subnormal_binades);
    assert_true(holds(type, ldexp(1, exponent)));
    assert_true(type->description.exponent_bits < 8 || prepack->exponent + exponent >= -16);
    for (uint32_t i = 0; i <= scale->codec.magnitude_mask; i++) {
        const double s = fpg_decoded_value(scale, i);
        if (!(s >= 0x1p-60 && s < ldexp(2, prepack->max_scale_exponent))) {
            continue;
        }
        assert_true(holds(type, ldexp(s, exponent)));
        for (uint32_t code = 0; code < 1u << prepack->width; code++) {
            const double w = fpg_decoded_value(fpg_element_of(weights), code);
            const double product = fabs(ldexp(w * s, prepack->exponent + exponent));
            if (CHECKED(isfinite(w) && w != 0 && !(holds(type, product) && product >= normal))) {
                fail_msg("%a x %a becomes %a in %s, for %s x %s", w, s, product,
                         type->description.name, fpg_element_of(weights)->description.name,
                         scale->description.name);
            }
        }
    }
}

TEST(scales_are_folded_only_where_that_is_exact) {
    int folded = 0;
    for (uint64_t seed = 0; seed < 6000; seed++) {
        const fpg_format *weights = NULL;
        const fpg_scaled_spec spec = {.size = sizeof spec,
                                      .name = "folded",
                                      .element = seed % 5    ? random_format(seed)
                                                 : seed % 10 ? random_int(seed)
                                                             : random_table(seed),
                                      .scale = seed % 3 ? shipped(seed % 3 == 1 ? "e8m0" : "e4m3")
                                                        : random_format(~seed),
                                      .block_rows = 1,
                                      .block_columns = 32};
        if (fpg_scaled_format(&spec, &weights) == FPG_OK) {
            const fpg_prepack_layout prepack = packing_of(seed / 30 % 2 ? "fp16" : "bf16", weights);
            if (prepack.folds_scales && prepack.width <= 8) {
                assert_folds_exactly(weights, &prepack);
                folded++;
            }
        }
    }
    assert_true(folded > 100);
}

TEST(shipped_formats_get_the_expected_layouts) {
    static const struct {
        const char *activations, *weights;
        fpg_mma_type type;
        int terms, partial_sum_groups, a_scale_groups;
    } known[] = {
        {"bf16", "mxfp4", FPG_MMA_BF16, 1, 0, 0},
        {"bf16", "nvfp4", FPG_MMA_BF16, 1, 0, 0},
        {"fp16", "nvfp4", FPG_MMA_FP16, 1, 0, 0},
        {"fp16", "mxfp4", FPG_MMA_FP16, 1, 2, 0},
        {"bf16", "mxint8", FPG_MMA_BF16, 1, 0, 0},
        {"bf16", "int4_group", FPG_MMA_BF16, 1, 1, 0},
        {"bf16", "nf4", FPG_MMA_BF16, 3, 1, 0},
        {"fp16", "nf4", FPG_MMA_FP16, 3, 1, 0},
        {"e4m3", "int4_group", FPG_MMA_E4M3, 1, 1, 0},
        {"int8_row", "mxfp4", FPG_MMA_INT8, 1, 4, 0},
        {"mxint8", "int4_group", FPG_MMA_INT8, 1, 1, 4},
        {"mxfp8", "mxfp4", FPG_MMA_E4M3, 1, 4, 4},
        {"fp8_group", "nvfp4", FPG_MMA_FP16, 1, 0, 1},
        {"bf16", "q4_1", FPG_MMA_BF16, 1, 2, 0},
        {"bf16", "iq4_nl", FPG_MMA_BF16, 1, 2, 0},
        {"bf16", "q8_0", FPG_MMA_BF16, 1, 2, 0},
        {"bf16", "ternary", FPG_MMA_BF16, 1, 1, 0},
        {"int8_row", "uint4_group", FPG_MMA_INT8, 1, 1, 0},
        {"int8_row", "q4_1", FPG_MMA_FP16, 1, 2, 0},
        {"fp8_group", "uint4_group", FPG_MMA_FP16, 1, 1, 1},
    };
    for (size_t i = 0; i < FPG_COUNT(known); i++) {
        const fpg_prepack_layout prepack =
            packing_of(known[i].activations, shipped(known[i].weights));
        assert_int_not_equal(prepack.width, 0);
        assert_int_equal(prepack.mma.b.type, known[i].type);
        assert_int_equal(prepack.mma.b.terms, known[i].terms);
        assert_int_equal(fpg_partial_sum_groups(&prepack), known[i].partial_sum_groups);
        assert_int_equal(prepack.a_scale_groups, known[i].a_scale_groups);
    }
}

static const fpg_format *int_of(int bits, int fraction_bits, bool is_unsigned) {
    const fpg_format *format = NULL;
    MUST(fpg_int_format(&(fpg_int_spec){sizeof(fpg_int_spec), "int", bits, fraction_bits,
                                        .is_unsigned = is_unsigned},
                        &format));
    return format;
}

// bf16 holds the integers up to 256, and fp16 those up to 2048.
TEST(zero_points_are_subtracted_only_where_that_is_exact) {
    const fpg_format *uint4 = int_of(4, 0, true), *uint8 = int_of(8, 0, true);
    const struct {
        const char *activations;
        const fpg_format *element, *zero_point;
        bool subtracts;
    } known[] = {
        {"bf16", uint4, uint4, true},
        {"bf16", uint8, uint8, true},
        {"bf16", shipped("int8"), shipped("int8"), true},
        {"bf16", fpg_element_of(shipped("q4_0")), shipped("int4"), true},
        {"bf16", uint8, shipped("int8"), false},
        {"fp16", uint8, shipped("int8"), true},
        {"bf16", uint4, uint8, false}, // 128 + 255 is no bf16
        {"bf16", uint4, int_of(6, 2, true), false},
        {"bf16", uint4, shipped("fp16"), false},
        {"bf16", shipped("e2m1"), uint4, false},
    };
    for (size_t i = 0; i < FPG_COUNT(known); i++) {
        const fpg_prepack_layout prepack = packing_of(
            known[i].activations, scaled_of((fpg_scaled_spec){.element = known[i].element,
                                                              .zero_point = known[i].zero_point,
                                                              .scale = shipped("fp16"),
                                                              .block_rows = 1,
                                                              .block_columns = 64}));
        assert_int_not_equal(prepack.width, 0);
        assert_int_equal(prepack.mma.b.subtracts_zero_points, known[i].subtracts);
        assert_int_equal(prepack.mma.b.adds_offsets, !known[i].subtracts);
    }
}

// A signed scale or a search puts the most negative code in nearly every block.
TEST(no_code_that_an_int_rounds_to_needs_fixups) {
    for (int i = 4 * 2; i < 4 * (FPG_MAX_PREPACKED_BITS + 1); i++) {
        const int bits = i / 4;
        const bool is_unsigned = i / 2 % 2;
        const fpg_prepack_layout prepack =
            packing_of(i % 2 ? "fp16" : "bf16", int_of(bits, 0, is_unsigned));
        fpg_prepack_params params = {0};
        assert_true(prepack.width || bits > 8);
        assert_false(prepack.width && fpg_find_fixups(&prepack, params.fixup_codes));
    }
}

TEST(an_evenly_spaced_table_is_an_integer) {
    assert_true(packing_of("bf16", shipped("q4_0")).is_integer);
    assert_true(packing_of("int8_row", shipped("q4_0")).is_integer);
    assert_false(packing_of("bf16", shipped("iq4_nl")).is_integer);
}

int main(void) {
    RUN_TESTS(CASE(no_bit_is_wasted_at_any_width), CASE(only_special_codes_need_fixups),
              CASE(scales_are_folded_only_where_that_is_exact),
              CASE(shipped_formats_get_the_expected_layouts),
              CASE(zero_points_are_subtracted_only_where_that_is_exact),
              CASE(no_code_that_an_int_rounds_to_needs_fixups),
              CASE(an_evenly_spaced_table_is_an_integer));
}
