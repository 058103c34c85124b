// Policies from names and from YAML, and what follows from them.
#include "io/spec_json.h"
#include "runtime/train/rig.h"

static fpg_policy resolved(const char *text) {
    fpg_policy p = policy_of(text);
    MUST(fpg_policy_resolve(&p, FPG_CPU, NULL, &p));
    return p;
}

static fpg_status load_text(const char *text) {
    return fpg_policy_load(write_scratch("mine.yaml", text, strlen(text)),
                           &(fpg_policy){.size = sizeof(fpg_policy)});
}

TEST(the_shipped_policies) {
    static const struct {
        const char *name, *forward, *gradients;
    } cases[] = {{"auto", "fp32", "fp32"},       {"fp32", "fp32", "fp32"},
                 {"tf32", "tf32", "tf32"},       {"BF16", "bf16", "bf16"},
                 {"fp16", "fp16", "fp16"},       {"fp8", "e4m3", "bf16"},
                 {"fp8_hybrid", "e4m3", "e5m2"}, {"float8_e5m2", "e5m2", "e5m2"}};
    for (size_t i = 0; i < FPG_COUNT(cases); i++) {
        const fpg_policy p = resolved(cases[i].name);
        assert_true(p.weights == p.activations && p.master == fpg_f32() && p.moments == fpg_f32());
        assert_true(fpg_same_encoding(&fpg_element_of(p.weights)->description,
                                      &shipped(cases[i].forward)->description));
        assert_true(fpg_same_encoding(&fpg_element_of(p.gradients)->description,
                                      &shipped(cases[i].gradients)->description));
        assert_true(fpg_is_scaled(p.weights) == (strncmp(cases[i].name, "fp8", 3) == 0));
        assert_int_equal(p.weights->rule.block_rows, 0);
    }
}

TEST(loss_scaling_follows_from_the_range) {
    static const char *const narrow[] = {"fp16",
                                         "e5m2",
                                         "e4m3",
                                         "dlfloat16",
                                         "int8",
                                         "int4_group",
                                         "flex16_5",
                                         "{weights: bf16, gradients: fp16}",
                                         "{exponent_bits: 7, mantissa_bits: 8, bias: 30}",
                                         "{exponent_bits: 7, mantissa_bits: 8, bias: 100}"};
    static const char *const wide[] = {"fp32",
                                       "tf32",
                                       "bf16",
                                       "fp8",
                                       "fp8_hybrid",
                                       "mxfp4",
                                       "nvfp4",
                                       "{weights: fp16, gradients: bf16}",
                                       "{exponent_bits: 7, mantissa_bits: 8}"};
    for (size_t i = 0; i < FPG_COUNT(narrow); i++) {
        assert_int_equal(resolved(narrow[i]).loss_scaling, FPG_LOSS_SCALING_ON);
    }
    for (size_t i = 0; i < FPG_COUNT(wide); i++) {
        assert_int_equal(resolved(wide[i]).loss_scaling, FPG_LOSS_SCALING_OFF);
    }
}

TEST(a_format_with_less_than_fp16s_range_is_given_a_scale) {
    static const char *const narrow[] = {"e4m3", "e3m4", "e2m1", "int8", "int4"};
    static const char *const others[] = {"fp16", "e5m2", "bf16", "mxfp4", "int8_row"};
    for (size_t i = 0; i < FPG_COUNT(narrow); i++) {
        const fpg_format *format = shipped(narrow[i]);
        fpg_policy p = {sizeof p, .weights = format, .master = format, .moments = format};
        for (int again = 0; again < 2; again++) {
            MUST(fpg_policy_resolve(&p, FPG_CPU, NULL, &p));
            assert_true(fpg_is_scaled(p.weights) && fpg_element_of(p.weights) == format);
            assert_true(p.activations == p.weights && p.gradients == p.weights &&
                        p.master == p.weights && p.moments == p.weights);
        }
    }
    for (size_t i = 0; i < FPG_COUNT(others); i++) {
        assert_ptr_equal(resolved(others[i]).weights, policy_of(others[i]).weights);
    }
}

TEST(a_file_as_users_save_it) {
    const char spec[] = "exponent_bits: 3\nmantissa_bits: 3\n";
    write_scratch("own.yaml", spec, strlen(spec));
    const fpg_policy p = resolved("\xEF\xBB\xBF---\r\nWeights:\t'own.yaml' # beside this\r\n"
                                  "gradients: ./own.yaml\r\nmaster: None\r\nloss_scaling: No\r\n");
    assert_string_equal(fpg_element_of(p.activations)->description.name, "own");
    assert_true(p.gradients == p.weights && p.no_master && !p.master);
    assert_int_equal(p.loss_scaling, FPG_LOSS_SCALING_OFF);
}

TEST(every_fault_is_named) {
    assert_refused(load_text("wieghts: bf16\ngradients: bf61\nmaster:\nloss_scaling: 1024\n"
                             "optimizer_state: bf16\ngradients: fp16\nmoments: [1]\n"
                             "activations: {exponent_bits: 9, mantissa_bits: 1}\n"),
                   FPG_INVALID_ARGUMENT, "mine.yaml:1:1: error: a policy has no key `wieghts`");
    static const char *const parts[] = {"did you mean `weights`?",   "did you mean `bf16`?",
                                        "`master` has no value",     "not `1024`",
                                        "the optimiser's state",     "`gradients` is given twice",
                                        "`moments` takes a shipped", "mine.yaml:8:"};
    for (size_t i = 0; i < FPG_COUNT(parts); i++) {
        assert_contains(fpg_last_error(), parts[i]);
    }
    assert_refused(load_text("weights: mine.yaml"), FPG_INVALID_ARGUMENT, "includes itself");
    assert_refused(load_text("wieghts: bf16"), FPG_INVALID_ARGUMENT, "did you mean `weights`?");
    assert_refused(load_text("mantisa_bits: 3"), FPG_INVALID_ARGUMENT, "`mantissa_bits`?");
    fpg_policy p = {.size = sizeof p};
    assert_refused(fpg_policy_load("fp8-hybrid", &p), FPG_INVALID_ARGUMENT, "mean `fp8_hybrid`?");
    assert_refused(fpg_policy_load(NULL, &p), FPG_INVALID_ARGUMENT, "NULL");
    assert_refused(fpg_policy_load("bf16", NULL), FPG_INVALID_ARGUMENT, "policy is NULL");
}

TEST(formats_that_cannot_train_are_refused) {
    fpg_policy p = policy_of("uf11");
    assert_refused(fpg_policy_resolve(&p, FPG_CPU, NULL, &p), FPG_INVALID_ARGUMENT,
                   "`weights` cannot be uf11, which has no negative values");
    p = (fpg_policy){sizeof p, .master = fpg_f64()};
    assert_refused(fpg_policy_resolve(&p, FPG_CPU, NULL, &p), FPG_INVALID_ARGUMENT,
                   "`master` cannot be f64");
    p = (fpg_policy){sizeof p, .master = fpg_f32(), .no_master = true};
    assert_refused(fpg_policy_resolve(&p, FPG_CPU, NULL, &p), FPG_INVALID_ARGUMENT, "`no_master`");
    assert_ptr_equal(resolved("{activations: uf11, gradients: bf16}").activations, shipped("uf11"));
}

TEST(an_offset_gives_unsigned_elements_a_sign_but_holds_no_state) {
    assert_ptr_equal(resolved("q4_1").gradients, shipped("q4_1"));
    assert_ptr_equal(resolved("uint4_group").weights, shipped("uint4_group"));
    static const char *const refused[][2] = {
        {"{weights: q4_1, master: none}", "`weights` cannot be q4_1, whose offset"},
        {"{weights: bf16, master: uint4_group}",
         "`master` cannot be uint4_group, whose zero point"},
        {"{weights: bf16, moments: q4_1}", "`moments` cannot be q4_1"},
        {"{kind: scaled, element: uf11, scale: fp16, offset: uf11, block: 8}", "no negative"},
        {"{kind: scaled, element: uf11, scale: fp16, signed_scale: true, block: 8}",
         "no negative"}};
    for (size_t i = 0; i < FPG_COUNT(refused); i++) {
        fpg_policy p = policy_of(refused[i][0]);
        assert_refused(fpg_policy_resolve(&p, FPG_CPU, NULL, &p), FPG_INVALID_ARGUMENT,
                       refused[i][1]);
    }
}

// As weights with a master copy, each of these formats clips one of the first two values.
TEST(state_is_stored_under_a_rule_that_clips_nothing) {
    static const char *const policies[] = {"{weights: q4_0, master: none}",
                                           "{weights: iq4_nl, master: none}",
                                           "{weights: ternary, master: none}"};
    for (size_t i = 0; i < FPG_COUNT(policies); i++) {
        float values[32] = {1, -1};
        rig r = rig_on(FPG_CPU, policy_of(policies[i]), (fpg_trainer_options){0});
        read_part(&r, add_parameter(&r, "w", values, 1, 32, false), FPG_PART_WEIGHTS, values);
        assert_true(values[0] >= 1 && values[1] <= -0.9f);
        free_rig(&r);
    }
}

static void check_round_trip(const fpg_format *format) {
    json_t *ours = fpg_spec_json(format);
    char *text = json_dumps(ours, 0);
    const fpg_format *parsed = NULL;
    MUST(fpg_format_parse(text, strlen(text), NULL, &parsed));
    json_t *again = fpg_spec_json(parsed);
    assert_true(json_equal(ours, again));
    fpg_description d = fpg_element_of(parsed)->description;
    memcpy(d.name, fpg_element_of(format)->description.name, sizeof d.name);
    assert_memory_equal(&d, &fpg_element_of(format)->description, sizeof d);
    assert_memory_equal(&parsed->rule, &format->rule, offsetof(fpg_rule, has_tensor_scale));
    assert_true(parsed->rule.max_scale == format->rule.max_scale &&
                parsed->rule.margin == format->rule.margin &&
                parsed->rule.carry == format->rule.carry &&
                parsed->rule.history == format->rule.history);
    json_decref(ours);
    json_decref(again);
    free(text);
}

TEST(a_checkpoint_states_its_formats_as_specs) {
    for (size_t i = 0; shipped_formats[i]; i++) {
        check_round_trip(shipped_formats[i]());
    }
    for (uint64_t seed = 1; seed <= 200; seed++) {
        check_round_trip(seed % 2 ? random_element(seed) : random_scaled(seed));
    }
}

int main(void) {
    RUN_TESTS(CASE(the_shipped_policies), CASE(loss_scaling_follows_from_the_range),
              CASE(a_format_with_less_than_fp16s_range_is_given_a_scale),
              CASE(a_file_as_users_save_it), CASE(every_fault_is_named),
              CASE(formats_that_cannot_train_are_refused),
              CASE(an_offset_gives_unsigned_elements_a_sign_but_holds_no_state),
              CASE(state_is_stored_under_a_rule_that_clips_nothing),
              CASE(a_checkpoint_states_its_formats_as_specs));
}
