// Saving and resuming.
#include <signal.h>
#include <sys/resource.h>

#include "runtime/train/rig.h"

// It has every kind of state: histories, block and tensor scales, and random bits.
static const char rich_policy[] =
    "{weights: nvfp4, master: flex16_5, moments: bf16, loss_scaling: true,"
    " activations: {kind: scaled, element: e4m3, scale: fp32, block: tensor, history: 3,"
    " scale_rule: delayed}, gradients: {exponent_bits: 5, mantissa_bits: 2, rounding: "
    "stochastic}}";

static rig network_on(fpg_device device, const char *policy, uint64_t seed) {
    const fpg_trainer_options options = {
        .seed = seed, .average_decay = 0.5, .growth_interval = (int64_t)seed + 1};
    rig r = rig_on(device, policy_of(policy), options);
    add_layer(&r, 5, 6, FPG_ACTIVATION_GELU, &seed);
    add_layer(&r, 6, 3, FPG_ACTIVATION_NONE, &seed);
    return r;
}

static void train_steps(rig *r, uint64_t first, uint64_t end) {
    for (uint64_t step = first; step < end; step++) {
        const batch b = new_batch(r, 8, &(uint64_t){step});
        find_gradients(r, &b, 1);
        if (step == 1) { // so that it is skipped
            write_gradient(r, r->biases[1], (float[3]){NAN});
        }
        MUST(fpg_trainer_step(r->trainer, 0.05, r->stream));
        free_blocks(r);
    }
}

// The second trainer starts from other weights, another seed and another growth interval.
TEST(a_resumed_run_goes_on_bit_for_bit) {
    static const char *const policies[] = {"fp8_hybrid",
                                           rich_policy,
                                           "fp16",
                                           "fp32",
                                           "int8",
                                           "{weights: bf16, master: none}",
                                           "{weights: uint4_group, activations: fp32}"};
    for (size_t i = 0; i < (is_emulator() ? 2 : FPG_COUNT(policies)); i++) {
        rig whole = network_on(test_device(), policies[i], 2);
        rig resumed = network_on(test_device(), policies[i], 7);
        rig on_cpu = network_on(FPG_CPU, policies[i], 8);
        const char *path = scratch_path("run.safetensors");
        train_steps(&whole, 0, 4);
        report_unless_equal(info_of(&whole).skipped_steps, 1);
        train_steps(&resumed, 20, 21);
        const batch unfinished = new_batch(&resumed, 8, &(uint64_t){1});
        find_gradients(&resumed, &unfinished, 1e38);
        MUST(fpg_trainer_save(whole.trainer, path, whole.stream));
        MUST(fpg_trainer_load(resumed.trainer, path, resumed.stream));
        MUST(fpg_trainer_load(on_cpu.trainer, path, NULL));
        train_steps(&whole, 4, 9);
        report_unless(are_alike(&resumed, &on_cpu) && !are_alike(&resumed, &whole));
        train_steps(&resumed, 4, 9);
        report_unless(are_alike(&resumed, &whole));
        free_rig(&whole);
        free_rig(&resumed);
        free_rig(&on_cpu);
    }
}

static fpg_parameter *reopen(rig *r, const char *policy, fpg_trainer_options options) {
    const char *path = scratch_path("one.safetensors");
    MUST(fpg_trainer_save(r->trainer, path, r->stream));
    free_rig(r);
    *r = new_rig(policy, options);
    fpg_parameter *p = add_parameter(r, "w", &(float){7}, 1, 1, false);
    MUST(fpg_trainer_load(r->trainer, path, r->stream));
    return p;
}

TEST(the_whole_scaler_is_saved) {
    rig r = new_rig("fp16", (fpg_trainer_options){.initial_scale = 1024, .growth_interval = 4});
    const fpg_parameter *p = add_parameter(&r, "w", &(float){1}, 1, 1, false);
    for (int step = 0; step < 3; step++) {
        assert_true(step_with(&r, p, 1, 0.1).loss_scale == 1024);
    }
    p = reopen(&r, "fp16", (fpg_trainer_options){0});
    assert_true(step_with(&r, p, 1, 0.1).loss_scale == 2048);
    free_rig(&r);
}

TEST(master_weights_are_not_rebuilt_from_their_copy) {
    rig r = new_rig("bf16", (fpg_trainer_options){0});
    const fpg_parameter *p = add_parameter(&r, "w", &(float){1}, 1, 1, false);
    for (int step = 0; step < 4; step++) {
        p = step == 2 ? reopen(&r, "bf16", (fpg_trainer_options){0}) : p;
        step_with(&r, p, 1, 0x1p-10);
    }
    assert_int_equal(bits_of(first_of(&r, p, FPG_PART_WEIGHTS)), 0x3F7F0000);
    free_rig(&r);
}

static fpg_status load_bytes(const rig *r, const void *bytes, size_t count) {
    return fpg_trainer_load(r->trainer, write_scratch("changed", bytes, count), r->stream);
}

TEST(damage_is_refused_and_changes_nothing) {
    rig other = network_on(FPG_CPU, rich_policy, 2);
    rig r = network_on(FPG_CPU, rich_policy, 3);
    train_steps(&other, 0, 3);
    const saved_state file = state_of(&other);
    const saved_state before = state_of(&r);
    for (size_t at = 0; at < file.count; at++) {
        const int bit = 1 << at % 8;
        file.bytes[at] = (char)(file.bytes[at] ^ bit);
        assert_int_not_equal(load_bytes(&r, file.bytes, file.count), FPG_OK);
        file.bytes[at] = (char)(file.bytes[at] ^ bit);
    }
    assert_refused(load_bytes(&r, file.bytes, 0), FPG_INVALID_ARGUMENT, "it is empty");
    assert_refused(load_bytes(&r, file.bytes, 100), FPG_INVALID_ARGUMENT, "inside its header");
    assert_refused(load_bytes(&r, file.bytes, file.count - 1), FPG_INVALID_ARGUMENT,
                   "cut short, before the end of `checksum`");
    assert_refused(load_bytes(&r, file.bytes, file.count + 1), FPG_INVALID_ARGUMENT,
                   "follow its last tensor");
    strstr(file.bytes + 8, "\"fpgen.checkpoint\":\"1\"")[20] = '2';
    assert_refused(load_bytes(&r, file.bytes, file.count), FPG_UNSUPPORTED, "it has version 2");
    assert_refused(fpg_trainer_load(r.trainer, scratch_path("absent"), NULL), FPG_FILE_ERROR,
                   "No such file");
    assert_refused(fpg_trainer_load(r.trainer, scratch_folder, NULL), FPG_FILE_ERROR, "no file");
    assert_true(has_state(&r, before));
    free(file.bytes);
    free(before.bytes);
    free_rig(&other);
    free_rig(&r);
}

TEST(a_mismatch_is_named_and_changes_nothing) {
    static const struct {
        const char *policy, *name;
        int columns;
        double average;
        const char *message;
    } cases[] = {
        {"{weights: e2m1, master: none}", "w", 8, 0, NULL},
        {"{weights: int4, master: none}", "w", 8, 0, "the policy key `weights` is"},
        {"{weights: e2m1, master: none, loss_scaling: no}", "w", 8, 0, "`loss_scaling` is true"},
        {"{weights: e2m1, master: none}", "v", 8, 0, "it has no parameter `v`"},
        {"{weights: e2m1, master: none}", "w", 7, 0, "`w` is [1, 8] there, and [1, 7] in"},
        {"{weights: e2m1, master: none}", "w", 8, 0.5, "it lacks `average/w`"},
    };
    static const float zeros[8];
    saved_state file = {0};
    for (size_t i = 0; i < FPG_COUNT(cases); i++) {
        rig r = rig_on(FPG_CPU, policy_of(cases[i].policy),
                       (fpg_trainer_options){.seed = i, .average_decay = cases[i].average});
        add_parameter(&r, cases[i].name, zeros, 1, cases[i].columns, false);
        const saved_state own = state_of(&r);
        if (i == 0) {
            file = own;
        } else {
            assert_refused(load_bytes(&r, file.bytes, file.count), FPG_INVALID_ARGUMENT,
                           cases[i].message);
            assert_true(has_state(&r, own));
            free(own.bytes);
        }
        free_rig(&r);
    }
    rig empty = rig_on(FPG_CPU, policy_of(cases->policy), (fpg_trainer_options){0});
    assert_refused(load_bytes(&empty, file.bytes, file.count), FPG_INVALID_ARGUMENT,
                   "this trainer lacks its parameter `w`");
    assert_refused(load_bytes(&empty, "\2\0\0\0\0\0\0\0{}", 10), FPG_INVALID_ARGUMENT,
                   "not a checkpoint");
    free(file.bytes);
    free_rig(&empty);
}

TEST(a_failed_save_leaves_the_old_file_and_no_other) {
    rig r = network_on(FPG_CPU, "bf16", 1);
    const saved_state old = state_of(&r);
    const char *path = write_scratch("kept", old.bytes, old.count);
    const batch b = new_batch(&r, 4, &(uint64_t){1});
    find_gradients(&r, &b, 0);
    assert_refused(fpg_trainer_save(r.trainer, path, NULL), FPG_INVALID_ARGUMENT, "would be lost");
    MUST(fpg_trainer_step(r.trainer, 0.1, NULL));
    struct rlimit usual;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){old.count - 1, usual.rlim_max});
    const fpg_status status = fpg_trainer_save(r.trainer, path, NULL);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_refused(status, FPG_FILE_ERROR, "File too large");
    assert_refused(fpg_trainer_save(r.trainer, scratch_path("no/folder"), NULL), FPG_FILE_ERROR,
                   "No such file");
    assert_refused(fpg_trainer_save(r.trainer, scratch_folder, NULL), FPG_FILE_ERROR, "no file");
    assert_int_not_equal(shell("ls -A '%s' | grep '^[.]'", scratch_folder), 0);
    MUST(fpg_trainer_load(r.trainer, path, NULL));
    assert_true(has_state(&r, old));
    free(old.bytes);
    free_rig(&r);
}

// The file is train_steps(0, 4) from seed 2. It must never be made again.
TEST(version_1_still_opens) {
    rig r = network_on(test_device(), rich_policy, 5);
    saved_state file;
    assert_true(fpg_read_file(TESTS "/runtime/train/version_1.safetensors", 1 << 16, &file.bytes,
                              &file.count));
    MUST(load_bytes(&r, file.bytes, file.count));
    assert_int_equal(info_of(&r).steps, 3);
    assert_true(has_state(&r, file));
    free(file.bytes);
    free_rig(&r);
}

// The file holds these parts in bare e4m3, after one step. It must never be made again.
TEST(a_file_without_the_added_scales_still_opens) {
    rig r = new_rig("{weights: e4m3, moments: e4m3}", (fpg_trainer_options){0});
    fpg_parameter *w = add_parameter(&r, "w", (float[]){100, 100}, 1, 2, false);
    fpg_parameter *b = add_parameter(&r, "b", &(float){100}, 1, 1, false);
    MUST(fpg_linear_create(w, b, 0, r.stream, r.layers));
    MUST(fpg_trainer_load(r.trainer, TESTS "/runtime/train/version_1_unscaled.safetensors",
                          r.stream));
    float values[2];
    read_part(&r, w, FPG_PART_WEIGHTS, values);
    assert_true(values[0] == 0.75f && values[1] == -2.25f);
    assert_true(first_of(&r, b, FPG_PART_WEIGHTS) == 0.25f && info_of(&r).steps == 1);

    // The same gradient moves a weight by the rate again, if the moments are right.
    write_gradient(&r, w, (float[]){100 * 0x1p16f, 0});
    MUST(fpg_trainer_step(r.trainer, 0.25, r.stream));
    assert_near(first_of(&r, w, FPG_PART_MASTER), 0.5, 0.02);
    const saved_state resumed = state_of(&r);
    MUST(load_bytes(&r, resumed.bytes, resumed.count));
    assert_true(has_state(&r, resumed));
    free(resumed.bytes);
    free_rig(&r);
}

int main(void) {
    RUN_TESTS(CASE(a_resumed_run_goes_on_bit_for_bit), CASE(the_whole_scaler_is_saved),
              CASE(master_weights_are_not_rebuilt_from_their_copy),
              CASE(damage_is_refused_and_changes_nothing),
              CASE(a_mismatch_is_named_and_changes_nothing),
              CASE(a_failed_save_leaves_the_old_file_and_no_other), CASE(version_1_still_opens),
              CASE(a_file_without_the_added_scales_still_opens));
}
