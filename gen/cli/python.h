// Runs the Python half of a verb that needs PyTorch, in a child process: `python -m fpgen._command
// TASK ARGUMENT...`. The child prints one JSON object, and shows its own progress.
#pragma once

#include "cli/listing.h"

typedef struct fpg_python_call {
    char **words;
    size_t count;
    bool is_out_of_memory;
} fpg_python_call;

fpg_python_call fpg_begin_python_call(const char *task);

// Appends an argument.
void fpg_pass_to_python(fpg_python_call *call, const char *format, ...) FPG_PRINTF(2, 3);

// Appends each use of an option that takes a value, as --NAME=VALUE.
void fpg_pass_option(fpg_python_call *call, const fpg_arguments *arguments,
                     const fpg_option *option);

// Runs the call and frees it. Returns the reply, or NULL once it has printed the cause. After
// fpg_start_progress, a signal stops the child, and lets the caller clean up.
json_t *fpg_run_python(fpg_python_call *call);

// For a call that is not run.
void fpg_free_python_call(fpg_python_call *call);
