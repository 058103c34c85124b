// AdamW, on gradients that the test writes.
//
//     PROGRAM [RANDOM_POLICIES]
#include <fenv.h>

#include "runtime/train/rig.h"
#include "verify/scaled.h"

static float weights[MAX_VALUES], gradients[MAX_VALUES], got[MAX_VALUES];
static uint64_t random_count;

typedef struct {
    double weight, mean, square, average;
} by_the_book;

static void follow_the_book(by_the_book *b, const fpg_trainer_options *o, double rate, int step,
                            double gradient) {
    b->mean = o->beta1 * b->mean + (1 - o->beta1) * gradient;
    b->square = o->beta2 * b->square + (1 - o->beta2) * gradient * gradient;
    const double root = sqrt(b->square / (1 - pow(o->beta2, step)));
    b->weight -= rate * (o->weight_decay * b->weight +
                         b->mean / (1 - pow(o->beta1, step)) / (root + o->epsilon));
    b->average = o->average_decay * b->average + (1 - o->average_decay) * b->weight;
}

// Every second step is clipped, by the norm of the two parameters together.
TEST(adamw_follows_its_formulas) {
    enum {
        COUNT = 3 * 7001,
        BIASES = 5
    };
    static by_the_book book[COUNT + BIASES];
    uint64_t state = 1;
    rig owner = new_rig("fp32", (fpg_trainer_options){0});
    fpg_trainer_options o = {.beta1 = 0.8,
                             .beta2 = 0.95,
                             .epsilon = 1e-3,
                             .max_norm = 10,
                             .average_decay = 0.75,
                             .initial_scale = 1000,
                             .weight_decay = 0.5,
                             .rate_factor = on_device(&owner, &(float){0.25f}, sizeof(float))};
    rig r = new_rig("fp16", o);
    fill_uniform(weights, COUNT + BIASES, 1, &state);
    const fpg_parameter *p[] = {add_parameter(&r, "w", weights, 3, COUNT / 3, false),
                                add_parameter(&r, "b", weights + COUNT, 1, BIASES, true)};
    for (int step = 1; step <= 6; step++) {
        fill_uniform(gradients, COUNT + BIASES, step % 2 ? 10 : 4000, &state);
        write_gradient(&r, p[0], gradients);
        write_gradient(&r, p[1], gradients + COUNT);
        MUST(fpg_trainer_step(r.trainer, 0.2, r.stream));
        double norm = 0;
        for (int i = 0; i < COUNT + BIASES; i++) {
            norm = hypot(norm, gradients[i] / 1000.0);
        }
        assert_near(info_of(&r).gradient_norm, norm, 1e-6 * norm);
        for (int i = 0; i < COUNT + BIASES; i++) {
            book[i] = step == 1 ? (by_the_book){weights[i], 0, 0, weights[i]} : book[i];
            o.weight_decay = i < COUNT ? 0.5 : 0;
            follow_the_book(&book[i], &o, 0.05, step, gradients[i] / 1000.0 * fmin(1, 10 / norm));
        }
    }
    for (fpg_parameter_part part = FPG_PART_MASTER; part <= FPG_PART_AVERAGE; part += 2) {
        read_part(&r, p[0], part, got);
        read_part(&r, p[1], part, got + COUNT);
        for (int i = 0; i < COUNT + BIASES; i++) {
            assert_near(got[i], part == FPG_PART_MASTER ? book[i].weight : book[i].average, 1e-6);
        }
    }
    free_rig(&r);
    free_rig(&owner);
}

static void check_copy(const rig *r, const fpg_parameter *p, fpg_reference_history *history) {
    const fpg_tensor views[] = {view_of(p, FPG_PART_MASTER), view_of(p, FPG_PART_WEIGHTS)};
    const fpg_format *format = views[1].format;
    if (views[0].data == views[1].data || fpg_is_stochastic(fpg_element_of(format))) {
        return;
    }
    const fpg_test_tensor master = fetched(r, &views[0]);
    const fpg_test_tensor copy = fetched(r, &views[1]);
    fpg_test_tensor wanted;
    MUST(fpg_alloc_test_tensor(format, views[0].rows, views[0].columns, &wanted));
    MUST(fpg_reference_scaled_cast(&master.tensor, &wanted.tensor, &(fpg_cast_options){0},
                                   format->rule.history ? history : NULL));
    report_unless(memcmp(copy.block, wanted.block, wanted.bytes) == 0);
    free(master.block);
    free(copy.block);
    free(wanted.block);
}

// The bytes of a checkpoint that are no counter, flag or checksum.
static saved_state parameter_state(const rig *r) {
    saved_state s = state_of(r);
    uint64_t header = 0;
    memcpy(&header, s.bytes, sizeof header);
    memset(s.bytes + sizeof header + header, 0, 7 * 8 + 6 * 4);
    s.count -= sizeof(uint64_t);
    return s;
}

static void check_skip(const rig *r, const fpg_parameter *p, int count) {
    const saved_state before = parameter_state(r);
    gradients[count - 1] = INFINITY;
    write_gradient(r, p, gradients);
    MUST(fpg_trainer_step(r->trainer, 0.1, r->stream));
    report_unless(info_of(r).was_skipped);
    const saved_state after = parameter_state(r);
    report_unless(memcmp(before.bytes, after.bytes, before.count) == 0);
    free(before.bytes);
    free(after.bytes);
}

// The second trainer runs on the CPU, and under another floating-point rounding mode. Weights that
// start at zero give the amax history nothing to choose a scale from.
static void check_against_twin(fpg_policy policy, int rows, int columns, bool starts_at_zero) {
    const fpg_trainer_options options = {
        .weight_decay = 0.125, .max_norm = 1, .average_decay = 0.5};
    const int count = rows * columns;
    uint64_t state = (uint64_t)count;
    fpg_reference_history history = {0};
    rig rigs[] = {rig_on(test_device(), policy, options), rig_on(FPG_CPU, policy, options)};
    const fpg_parameter *p[2];
    fill_uniform(weights, count, starts_at_zero ? 0 : 1, &state);
    for (int i = 0; i < 2; i++) {
        p[i] = add_parameter(&rigs[i], "w", weights, rows, columns, false);
    }
    check_copy(rigs, p[0], &history);
    for (int step = 0; step < 4; step++) {
        fill_uniform(gradients, count, (float)info_of(rigs).loss_scale, &state);
        for (int i = 0; i < 2; i++) {
            write_gradient(&rigs[i], p[i], gradients);
            fesetround(i ? FE_UPWARD : FE_TONEAREST);
            const fpg_status status = fpg_trainer_step(rigs[i].trainer, 0.25, rigs[i].stream);
            fesetround(FE_TONEAREST);
            MUST(status);
        }
        report_unless(!info_of(rigs).was_skipped);
        check_copy(rigs, p[0], &history);
        report_unless(are_alike(&rigs[0], &rigs[1]));
        for (int i = 0; step == 1 && i < 2; i++) {
            check_skip(&rigs[i], p[i], count);
        }
    }
    free(history.entries);
    free_rig(&rigs[0]);
    free_rig(&rigs[1]);
}

TEST(every_device_gives_the_same_bits) {
    static const char *const policies[] = {
        "fp8_hybrid",
        "{weights: bf16, master: none, moments: bf16}",
        "bf16",
        "fp32",
        "flex16_5",
        "{weights: {exponent_bits: 3, mantissa_bits: 3, rounding: stochastic}, master: fp16}",
        "{weights: nvfp4, moments: mxfp8}",
        "{weights: int8_row, master: none}",
        "{weights: e4m3, master: flex16_5, moments: e5m2}",
        "{weights: q4_1, master: q4_0, moments: iq4_nl}",
    };
    for (size_t i = 0; i < (random_count ? FPG_COUNT(policies) : 2); i++) {
        puts(policies[i]);
        check_against_twin(policy_of(policies[i]), 9, 2048, false);
        check_against_twin(policy_of(policies[i]), 5, 43, true);
    }
}

// Weights with a master copy may have an offset, but the optimiser's state may not.
static const fpg_format *signed_format(bool is_state, uint64_t *state) {
    for (;;) {
        const uint64_t seed = fpg_next_random(state) % 100000;
        const fpg_policy policy = {sizeof policy,
                                   .weights = seed % 4   ? random_element(seed)
                                              : seed % 8 ? random_ranged(seed)
                                                         : random_scaled(seed),
                                   .no_master = is_state};
        if (fpg_policy_resolve(&policy, FPG_CPU, NULL, &(fpg_policy){.size = sizeof policy}) ==
            FPG_OK) {
            return policy.weights;
        }
    }
}

TEST(random_policies_do_too) {
    skip_unless(random_count > 0);
    for (uint64_t seed = 1; seed <= random_count; seed++) {
        uint64_t state = seed;
        fpg_policy policy = {sizeof policy, .no_master = seed % 4 == 0};
        policy.weights = signed_format(policy.no_master, &state);
        policy.master = seed % 2 ? signed_format(true, &state) : NULL;
        policy.moments = seed % 3 ? signed_format(true, &state) : NULL;
        const int rows = 1 + (int)below(&state, 9);
        check_against_twin(policy, rows, 1 + (int)below(&state, 80), seed % 5 == 0);
    }
}

// Each step moves a weight of 1 by 2^-12, which is an eighth of half of bf16's last bit.
static double mean_after_small_steps(const char *policy) {
    enum {
        COUNT = 1024,
        STEPS = 128
    };
    for (int i = 0; i < COUNT; i++) {
        weights[i] = gradients[i] = 1;
    }
    rig r = new_rig(policy, (fpg_trainer_options){0});
    const fpg_parameter *p = add_parameter(&r, "w", weights, 1, COUNT, false);
    write_gradient(&r, p, gradients);
    for (int step = 0; step < STEPS; step++) {
        MUST(fpg_trainer_step(r.trainer, 0x1p-12, r.stream));
    }
    read_part(&r, p, FPG_PART_WEIGHTS, got);
    free_rig(&r);
    double sum = 0;
    for (int i = 0; i < COUNT; i++) {
        sum += got[i];
    }
    return sum / COUNT;
}

// With stochastic rounding, the mean has a deviation of 0.00034.
TEST(small_steps_need_a_master_copy_or_stochastic_rounding) {
    assert_near(mean_after_small_steps("{weights: bf16, master: bf16}"), 1, 0);
    assert_near(mean_after_small_steps("bf16"), 1 - 0x1p-5, 0);
    assert_near(mean_after_small_steps("{weights: bf16, master: none}"), 1 - 0x1p-5, 0.0017);
    assert_near(mean_after_small_steps("{weights: bf16, master: none, moments: bf16}"), 1 - 0x1p-5,
                0.0017);
}

// Under a constant gradient each step moves a weight by the rate, here from 1 to 3. The last weight
// stays at 8, and holds a tensor scale still. With their specs' own scale rules, these weights
// would stop below 2, and these moments would stop growing and so lengthen each step.
TEST(scaled_state_grows_past_its_scale) {
    enum {
        COUNT = 1024,
        STEPS = 128
    };
    static const struct {
        const char *policy;
        double tolerance;
    } cases[] = {{"{weights: mxfp4, master: none}", 0.3},
                 {"{weights: nvfp4, master: none}", 0.3},
                 {"{weights: fp32, moments: mxfp8}", 0.05}};
    for (size_t i = 0; i < FPG_COUNT(cases); i++) {
        for (int j = 0; j < COUNT; j++) {
            weights[j] = j == COUNT - 1 ? 8 : 1;
            gradients[j] = j == COUNT - 1 ? 0 : -1;
        }
        rig r = new_rig(cases[i].policy, (fpg_trainer_options){0});
        const fpg_parameter *p = add_parameter(&r, "w", weights, 1, COUNT, false);
        write_gradient(&r, p, gradients);
        for (int step = 0; step < STEPS; step++) {
            MUST(fpg_trainer_step(r.trainer, 2.0 / STEPS, r.stream));
        }
        read_part(&r, p, FPG_PART_MASTER, got);
        double sum = 0;
        for (int j = 0; j < COUNT - 1; j++) {
            sum += got[j];
        }
        assert_near(sum / (COUNT - 1), 3, cases[i].tolerance);
        free_rig(&r);
    }
}

// Here e5m2 often keeps the mean and loses the root. With the default betas, Adam's own steps stay
// below 7.3 times the rate.
TEST(a_lost_root_does_not_blow_up_a_step) {
    enum {
        COUNT = 512
    };
    rig r = new_rig("{weights: fp32, moments: e5m2}", (fpg_trainer_options){0});
    memset(weights, 0, sizeof weights);
    const fpg_parameter *p = add_parameter(&r, "w", weights, 1, COUNT, false);
    for (int step = 0; step < 3; step++) {
        fill_uniform(gradients, COUNT, step == 0 ? 0.02f / 128 : 0, &(uint64_t){1});
        write_gradient(&r, p, gradients);
        MUST(fpg_trainer_step(r.trainer, 1, r.stream));
    }
    read_part(&r, p, FPG_PART_MASTER, got);
    for (int i = 0; i < COUNT; i++) {
        assert_near(got[i], 0, 3 * 7.3);
    }
    free_rig(&r);
}

int main(int argc, char **argv) {
    random_count = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
    if (!random_count) {
        RUN_TESTS(CASE(every_device_gives_the_same_bits));
    }
    RUN_TESTS(CASE(adamw_follows_its_formulas), CASE(every_device_gives_the_same_bits),
              CASE(random_policies_do_too),
              CASE(small_steps_need_a_master_copy_or_stochastic_rounding),
              CASE(scaled_state_grows_past_its_scale), CASE(a_lost_root_does_not_blow_up_a_step));
}
