// The verbs of the fpgen command, and what they share.
#pragma once

#include <getopt.h>

#include "spec/spec.h"

typedef enum fpg_exit {
    FPG_EXIT_OK = 0,
    FPG_EXIT_FAILED = 1, // bad input, or a failed check
    FPG_EXIT_USAGE = 2
} fpg_exit;

// Each takes its own name as argv[0].
fpg_exit fpg_generate_verb(int argc, char **argv);
fpg_exit fpg_verify_verb(int argc, char **argv);
fpg_exit fpg_doctor_verb(int argc, char **argv);
fpg_exit fpg_bench_verb(int argc, char **argv);
fpg_exit fpg_precompile_verb(int argc, char **argv);

fpg_exit fpg_print_help(void);

// Each prints its message and returns its exit status.
fpg_exit fpg_usage_error(const char *format, ...) FPG_PRINTF(1, 2);
fpg_exit fpg_failure(const char *format, ...) FPG_PRINTF(1, 2);

// For what getopt_long returned and the verb does not take: 'h', or a wrong option.
fpg_exit fpg_other_option(int option, char **argv);

// Loads every one, so that all their faults are shown. NULL if any failed.
fpg_spec *fpg_load_specs(char *const *arguments, int count);
void fpg_free_specs(fpg_spec *specs, int count);
