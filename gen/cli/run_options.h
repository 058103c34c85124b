// What `quantize` and `evaluate` share: finding a model, and the options for running it in PyTorch.
#pragma once

#include "checkpoint/model.h"
#include "cli/python.h"

extern const fpg_option fpg_calibration_option, fpg_keep_layers_option, fpg_take_layers_option,
    fpg_device_option;

// The entries for a verb's list of options.
#define FPG_RUN_OPTIONS \
    &fpg_calibration_option, &fpg_keep_layers_option, &fpg_take_layers_option, &fpg_device_option

void fpg_pass_run_options(fpg_python_call *call, const fpg_arguments *arguments);

// Returns false, and prints a usage error, unless the word is a number of bits for each weight.
bool fpg_check_bits(const char *word);

bool fpg_is_folder(const char *path);

// Opens a model's folder, or downloads the model of that name from the Hugging Face Hub. If that
// fails, this prints why and returns false. In any case, close the model and then free `*folder`.
bool fpg_open_named_model(const char *name, char **folder, fpg_model *model);
