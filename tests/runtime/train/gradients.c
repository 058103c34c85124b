// Gradients against finite differences, and against an oracle that rounds as the policy does.
//
//     PROGRAM [POLICY...]      by default the shipped ones, and some of every other kind
#include "runtime/train/oracle.h"

static matrix x, dy, got;
static char **chosen;

static double mean_loss(oracle *o, const int32_t *labels) {
    oracle_forward(o, &x);
    double sum = 0;
    for (int row = 0; row < o->y.rows; row++) {
        double exponentials = 0;
        for (int i = 0; i < o->y.columns; i++) {
            exponentials += exp(element(&o->y, false, row, i));
        }
        sum += log(exponentials) - element(&o->y, false, row, labels[row]);
    }
    return sum / o->y.rows;
}

static void check_differences(const rig *r, const fpg_parameter *p, oracle *o, matrix *values,
                              const int32_t *labels) {
    take_part(r, p, FPG_PART_GRADIENT, &got);
    for (int i = 0; i < size_of(values); i++) {
        const double value = values->at[i];
        values->at[i] = value + 1e-6;
        const double above = mean_loss(o, labels);
        values->at[i] = value - 1e-6;
        assert_near(got.at[i], (above - mean_loss(o, labels)) / 2e-6, 1e-6);
        values->at[i] = value;
    }
}

TEST(fp32_agrees_with_finite_differences) {
    static const fpg_activation activations[] = {FPG_ACTIVATION_GELU, FPG_ACTIVATION_RELU, 0};
    static const int widths[] = {7, 11, 9, 5};
    int32_t labels[13];
    uint64_t state = 1;
    rig r = new_rig("fp32", (fpg_trainer_options){0});
    oracle *o = calloc(1, sizeof *o);
    for (size_t i = 0; i < MAX_LAYERS; i++) {
        add_layer(&r, widths[i], widths[i + 1], o->layers[i].activation = activations[i], &state);
    }
    const batch b = new_batch(&r, FPG_COUNT(labels), &state);
    fetch(&r, b.labels, labels, sizeof labels);
    take_tensor(&r, &b.x, &x);
    take_weights(&r, o);
    find_gradients(&r, &b, 0);
    assert_near(loss_of(&r, &b), mean_loss(o, labels), 2e-6);
    for (size_t i = 0; i < MAX_LAYERS; i++) {
        check_differences(&r, r.weights[i], o, &o->layers[i].weight, labels);
        check_differences(&r, r.biases[i], o, &o->layers[i].bias, labels);
    }
    free_oracle(o);
    free_rig(&r);
}

// An accumulator that lies at a tie may round either way, and the difference then spreads. So the
// results need not equal the oracle's, but must be far nearer to them than unrounded results are.
static void check_near(const char *what, const matrix *rounded, const matrix *exact) {
    const int count = size_of(exact);
    const double error = distance(&got, rounded, 0, count);
    const double rounding = distance(rounded, exact, 0, count);
    const double share = test_device() == FPG_CPU ? 0.2 : 0.35; // FP8 tensor cores meet more ties
    if (CHECKED(!(error <= share * rounding + 1e-6 * distance(exact, NULL, 0, count)))) {
        report_fault("%s is %g from the oracle, whose rounding moved it by %g", what, error,
                     rounding);
    }
}

// An example that met no tie must agree in full, which no misplaced rounding would allow.
static void check_rows(const char *what, const matrix *rounded, double tolerance) {
    int right = 0;
    for (int first = 0; first < size_of(rounded); first += rounded->columns) {
        right += distance(&got, rounded, first, rounded->columns) <=
                 tolerance * distance(rounded, NULL, first, rounded->columns);
    }
    if (CHECKED(2 * right < rounded->rows)) {
        report_fault("only %d rows of %s agree with the oracle", right, what);
    }
}

static const fpg_format *result_for(const fpg_format *operand) {
    if (!fpg_is_scaled(operand)) {
        return operand;
    }
    return fpg_span_of(&fpg_element_of(operand)->description).precision <= 8 ? shipped("bf16")
                                                                             : fpg_f32();
}

static void check_passes(rig *r, oracle *const oracles[2], int rows, float size, uint64_t *state) {
    static float values[MAX_ELEMENTS];
    const int inputs = r->widths[0];
    const int outputs = r->widths[r->layer_count];
    fill_uniform(values, rows * inputs, size, state);
    const fpg_tensor x_there = floats_on(r, values, rows, inputs);
    fill_uniform(values, rows * outputs, size, state);
    const fpg_tensor dy_there = floats_on(r, values, rows, outputs);
    const fpg_tensor y = floats_on(r, NULL, rows, outputs);
    const fpg_tensor dx = floats_on(r, NULL, rows, inputs);
    MUST(fpg_linear_forward(r->layers, r->layer_count, &x_there, &y, r->stream));
    MUST(fpg_linear_backward(r->layers, r->layer_count, &dy_there, &dx, r->stream));
    take_tensor(r, &x_there, &x);
    take_tensor(r, &dy_there, &dy);
    for (int i = 0; i < 2; i++) {
        take_weights(r, oracles[i]);
        oracle_forward(oracles[i], &x);
        oracle_backward(oracles[i], &dy);
    }
    const bool sums_weakly = test_device() == FPG_CUDA && fpg_storage_bits(r->policy.weights) <= 8;
    take_tensor(r, &y, &got);
    check_near("y", &oracles[0]->y, &oracles[1]->y);
    check_rows("y", &oracles[0]->y, sums_weakly ? 0x1p-8 : 0x1p-17);
    take_tensor(r, &dx, &got);
    check_near("dx", &oracles[0]->dx, &oracles[1]->dx);
    check_rows("dx", &oracles[0]->dx, sums_weakly ? 0x1p-8 : 0x1p-17);
    for (size_t i = 0; i < r->layer_count; i++) {
        const oracle_layer *rounded = &oracles[0]->layers[i];
        const oracle_layer *exact = &oracles[1]->layers[i];
        take_part(r, r->weights[i], FPG_PART_GRADIENT, &got);
        check_near("a weight's gradient", &rounded->weight_gradient, &exact->weight_gradient);
        take_part(r, r->biases[i], FPG_PART_GRADIENT, &got);
        check_near("a bias's gradient", &rounded->bias_gradient, &exact->bias_gradient);
    }
}

// The second step has ragged rows, and larger values than a history expects.
static void check_policy(const char *policy) {
    static const int widths[] = {32, 48, 21, 16};
    uint64_t state = 2;
    puts(policy);
    rig r = new_rig(policy, (fpg_trainer_options){0});
    oracle *const oracles[] = {calloc(1, sizeof(oracle)), calloc(1, sizeof(oracle))};
    oracles[0]->activations = r.policy.activations;
    oracles[0]->pre_activations = result_for(r.policy.activations);
    oracles[0]->gradients = r.policy.gradients;
    oracles[0]->input_gradients = result_for(r.policy.gradients);
    for (size_t i = 0; i < MAX_LAYERS; i++) {
        const fpg_activation activation = i + 1 < MAX_LAYERS ? FPG_ACTIVATION_GELU : 0;
        oracles[0]->layers[i].activation = oracles[1]->layers[i].activation = activation;
        add_layer(&r, widths[i], widths[i + 1], activation, &state);
    }
    check_passes(&r, oracles, 160, 1, &state);
    MUST(fpg_trainer_step(r.trainer, 0.01, r.stream));
    check_passes(&r, oracles, 37, 2.5f, &state);
    free_oracle(oracles[0]);
    free_oracle(oracles[1]);
    free_rig(&r);
}

TEST(each_policy_rounds_where_the_oracle_does) {
    static char odd_widths[] =
        "{weights: {exponent_bits: 4, mantissa_bits: 2}, activations: {exponent_bits: 5, "
        "mantissa_bits: 5}, gradients: {kind: scaled, element: e3m2, scale: bf16, block: [3, 5]}}";
    static char ranges[] = "{weights: iq4_nl, activations: q4_1, gradients: uint4_group}";
    static char *usual[] = {"tf32", "bf16",     "fp16",     "fp8",       "fp8_hybrid",
                            "e4m3", "mxfp4",    "nvfp4",    "fp8_block", "int8_row",
                            "nf4",  "flex16_5", odd_widths, ranges,      NULL};
    for (char **policy = *chosen ? chosen : usual; *policy; policy++) {
        if (is_in_shard()) {
            check_policy(*policy);
        }
    }
}

int main(int argc, char **argv) {
    chosen = argv + (argc > 0);
    if (*chosen) {
        RUN_TESTS(CASE(each_policy_rounds_where_the_oracle_does));
    }
    RUN_TESTS(CASE(fp32_agrees_with_finite_differences),
              CASE(each_policy_rounds_where_the_oracle_does));
}
