// The one rule that chooses which of a model's weights to quantise. `fpgen convert`, `fpgen
// analyze` and Python's pack_linears all use it.
#pragma once

#include "checkpoint/model.h"

// A weight is selected, or left as it is for some reason, or dropped from the output.
typedef enum fpg_choice {
    FPG_SELECTED,
    FPG_LEFT_INTEGERS,
    FPG_LEFT_VECTOR,
    FPG_LEFT_EMBEDDING,
    FPG_LEFT_ROUTER,
    FPG_LEFT_STACK,
    FPG_LEFT_OTHER,
    FPG_LEFT_UNKNOWN,
    FPG_LEFT_SCALES,
    FPG_LEFT_EXCLUDED,
    // A conversion's plan sets these, since they depend on the target format.
    FPG_LEFT_EMPTY,
    FPG_LEFT_ALIKE,
    FPG_LEFT_UNQUANTISED,
    FPG_LEFT_UNLOADABLE,
    FPG_LEFT_PARTIAL_BLOCK,
    FPG_DROPPED,
    FPG_CHOICES
} fpg_choice;

// Why a weight is left, for reports. NULL for FPG_SELECTED.
const char *fpg_choice_reason(fpg_choice choice);

// The argument of one --include or --exclude.
typedef struct fpg_name_pattern {
    const char *text;
    bool includes;
    bool has_matched;
} fpg_name_pattern;

typedef struct fpg_selection {
    fpg_name_pattern *patterns; // the last that matches wins
    size_t count;
    bool takes_all;        // where no pattern matches, select every floating-point tensor
    bool takes_none;       // where no pattern matches, select nothing
    bool leaves_stacks;    // where no pattern matches, leave 3-D stacks of experts
    bool has_module_names; // the weights are named as a loaded model's parameters
} fpg_selection;

// Makes one choice for each weight, and marks the patterns that matched. A pattern may match a
// weight's name in the files or its name in the loaded model.
fpg_status fpg_select_weights(const fpg_model *model, const fpg_selection *selection,
                              fpg_choice *choices);

// After fpg_select_weights, refuses a pattern that matched nothing.
fpg_status fpg_check_patterns(const fpg_model *model, const fpg_selection *selection);

// Whether the model holds the last two dimensions as inputs x outputs, like GPT-2's Conv1D.
bool fpg_is_inputs_by_outputs(const fpg_weight *weight);

bool fpg_is_stack_of_experts(const fpg_weight *weight);

// A key that is equal for weights that an inference server fuses into one GEMM: q, k and v, or the
// gate and up projections of an MLP or of one expert. It is empty for other weights.
fpg_phrase fpg_fusion_key(const fpg_weight *weight);
