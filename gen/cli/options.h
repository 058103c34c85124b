// The description of a verb and its options. The parser and the help both read this description, so
// they cannot disagree.
#pragma once

#include "cli/cli.h"
#include "format/keywords.h"

// An option is identified by its address: fpg_is_given(arguments, &fpg_json_option).
typedef struct fpg_option {
    const char *name;  // "plot" stands for --plot
    const char *value; // what the help calls its value, such as "OUT.svg"; NULL for a flag
    const char *help;
    const fpg_keyword *words; // if not NULL, the parser accepts only these values
    char letter;              // 'o' allows -o too; 0 if there is no short form
} fpg_option;

// Options that several verbs take.
extern const fpg_option fpg_json_option, fpg_csv_option, fpg_rounding_option, fpg_saturation_option,
    fpg_scale_rule_option;

typedef struct fpg_given_option {
    const fpg_option *option;
    char *value; // an empty string for a flag
} fpg_given_option;

// A verb's command line, split into options and operands. Both lists keep the user's order.
typedef struct fpg_arguments {
    fpg_given_option *options;
    char **operands;
    int option_count, operand_count;
} fpg_arguments;

enum {
    FPG_MAX_OPTIONS = 24
};

typedef struct fpg_verb {
    const char *name;
    const char *operands;                       // for the usage line, such as "IN OUT --to FORMAT"
    const char *summary;                        // one short line, for the overview
    const char *description;                    // one paragraph, which the help wraps
    const char *example;                        // what follows "fpgen VERB"
    const fpg_option *options[FPG_MAX_OPTIONS]; // ends with NULL
    fpg_exit (*run)(const fpg_arguments *arguments);
    bool takes_negative_numbers; // "-3.2" and "-inf" are operands, not options
} fpg_verb;

// Parses argv[1] onwards, and prints the first mistake. Free `arguments` even if this fails.
fpg_exit fpg_parse_arguments(const fpg_verb *verb, int argc, char **argv, fpg_arguments *arguments);
void fpg_free_arguments(fpg_arguments *arguments);

// Returns the last value that was given for the option, or `fallback` if there is none.
const char *fpg_option_value(const fpg_arguments *arguments, const fpg_option *option,
                             const char *fallback);

static inline bool fpg_is_given(const fpg_arguments *arguments, const fpg_option *option) {
    return fpg_option_value(arguments, option, NULL) != NULL;
}

// For an option with `words`, returns the value of the chosen word, or 0 if it was not given.
int fpg_option_keyword(const fpg_arguments *arguments, const fpg_option *option);

// Returns cast options that hold --rounding, --saturation and --scale-rule.
fpg_cast_options fpg_modes_of(const fpg_arguments *arguments);

void fpg_print_verb_help(const fpg_verb *verb);
