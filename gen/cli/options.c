#include "cli/options.h"

#include <getopt.h>
#include <stdlib.h>

#include "emit/describe.h"
#include "spec/choices.h"

enum {
    // getopt_long returns OPERAND for an operand, and FIRST_OPTION + i for the verb's option i.
    OPERAND = 1,
    FIRST_OPTION = 256,
    HELP_WIDTH = 96,
    HELP_INDENT = 24 // the column at which the help for each option starts
};

const fpg_option fpg_json_option = {"json", .help = "Print the results as one JSON document."};
const fpg_option fpg_csv_option = {"csv", .help = "Print the results as CSV."};
const fpg_option fpg_rounding_option = {
    "rounding", "MODE", .help = "Override the format's rounding.", .words = fpg_rounding_words};
const fpg_option fpg_saturation_option = {"saturation", "MODE",
                                          .help = "Override the format's saturation.",
                                          .words = fpg_saturation_words};
const fpg_option fpg_scale_rule_option = {"scale-rule", "RULE",
                                          .help =
                                              "Override a scaled format's rule for choosing "
                                              "scales. `search` finds those with the least error.",
                                          .words = fpg_scale_rule_words};

// Returns what getopt_long does, except that a short option is reported like its long form.
static int next_argument(const fpg_verb *verb, int argc, char **argv) {
    if (verb->takes_negative_numbers) {
        optind += optind < argc && strcmp(argv[optind], "--") == 0;
        if (optind < argc && strncmp(argv[optind], "--", 2) != 0) {
            optarg = argv[optind++];
            return OPERAND;
        }
    }
    struct option table[FPG_MAX_OPTIONS] = {{0}};
    fpg_phrase letters = {"-:"}; // return operands in order, and leave the messages to us
    for (int i = 0; verb->options[i]; i++) {
        const fpg_option *o = verb->options[i];
        table[i] = (struct option){o->name, o->value ? required_argument : no_argument, NULL,
                                   FIRST_OPTION + i};
        if (o->letter) {
            letters = fpg_phrase_of("%s%c%s", letters.text, o->letter, o->value ? ":" : "");
        }
    }
    const int found = getopt_long(argc, argv, letters.text, table, NULL);
    for (int i = 0; verb->options[i]; i++) {
        if (verb->options[i]->letter && verb->options[i]->letter == found) {
            return FIRST_OPTION + i;
        }
    }
    return found;
}

// `word` is the argument in which getopt_long found the mistake.
static fpg_exit refuse_option(int mistake, const char *word) {
    if (mistake == ':') {
        return fpg_usage_error("`%s` needs a value", word);
    }
    return optopt && optopt < FIRST_OPTION ? fpg_usage_error("unknown option `-%c`", optopt)
                                           : fpg_usage_error("unknown option `%s`", word);
}

static fpg_exit check_keyword(const fpg_option *option, const char *value) {
    return !option->words || fpg_find_keyword(option->words, value)
               ? FPG_EXIT_OK
               : fpg_usage_error("--%s takes one of %s, not `%s`", option->name,
                                 fpg_list_keywords(option->words, "").text, value);
}

// Parsing goes on after a mistake, since a later --json decides how the mistake is reported.
fpg_exit fpg_parse_arguments(const fpg_verb *verb, int argc, char **argv, fpg_arguments *a) {
    *a = (fpg_arguments){.options = calloc((size_t)argc, sizeof *a->options),
                         .operands = calloc((size_t)argc, sizeof *a->operands)};
    if (!a->options || !a->operands) {
        return fpg_failure("out of memory");
    }
    fpg_exit status = FPG_EXIT_OK;
    for (int found = 0; (found = next_argument(verb, argc, argv)) != -1;) {
        if (found == OPERAND) {
            a->operands[a->operand_count++] = optarg;
        } else if (found >= FIRST_OPTION) {
            const fpg_given_option given = {verb->options[found - FIRST_OPTION],
                                            optarg ? optarg : ""};
            a->options[a->option_count++] = given;
            status = status == FPG_EXIT_OK ? check_keyword(given.option, given.value) : status;
        } else if (status == FPG_EXIT_OK) {
            status = refuse_option(found, argv[optind - 1]);
        }
    }
    while (optind < argc) { // all that follows "--"
        a->operands[a->operand_count++] = argv[optind++];
    }
    return status;
}

void fpg_free_arguments(fpg_arguments *arguments) {
    free(arguments->options);
    free(arguments->operands);
}

const char *fpg_option_value(const fpg_arguments *arguments, const fpg_option *option,
                             const char *fallback) {
    for (int i = arguments->option_count - 1; i >= 0; i--) {
        if (arguments->options[i].option == option) {
            return arguments->options[i].value;
        }
    }
    return fallback;
}

int fpg_option_keyword(const fpg_arguments *arguments, const fpg_option *option) {
    const char *word = fpg_option_value(arguments, option, NULL);
    return word ? fpg_find_keyword(option->words, word)->value : 0;
}

fpg_cast_options fpg_modes_of(const fpg_arguments *arguments) {
    return (fpg_cast_options){
        .size = sizeof(fpg_cast_options),
        .rounding = (fpg_rounding)fpg_option_keyword(arguments, &fpg_rounding_option),
        .saturation = (fpg_saturation)fpg_option_keyword(arguments, &fpg_saturation_option),
        .scale_rule = (fpg_scale_rule)fpg_option_keyword(arguments, &fpg_scale_rule_option)};
}

// Prints a paragraph whose lines start at the column `indent`. The cursor is already there.
static void print_wrapped(const char *text, int indent) {
    while ((int)strlen(text) > HELP_WIDTH - indent) {
        const char *space = memrchr(text, ' ', (size_t)(HELP_WIDTH - indent));
        printf("%.*s\n%*s", (int)(space - text), text, indent, "");
        text = space + 1;
    }
    puts(text);
}

static void print_option_help(const fpg_option *o) {
    const fpg_phrase letter = o->letter ? fpg_phrase_of("-%c, ", o->letter) : (fpg_phrase){""};
    printf("%-*s", HELP_INDENT,
           fpg_phrase_of("  %s--%s %s", letter.text, o->name, o->value ? o->value : "").text);
    print_wrapped(o->help, HELP_INDENT);
    if (o->words) {
        const fpg_name_list words = fpg_list_keywords(o->words, "");
        printf("%*s", HELP_INDENT, "");
        print_wrapped(fpg_phrase_of("%s is one of %s.", o->value, words.text).text, HELP_INDENT);
    }
}

void fpg_print_verb_help(const fpg_verb *verb) {
    printf("usage: fpgen %s %s%s[OPTION...]\n\n", verb->name, verb->operands,
           *verb->operands ? " " : "");
    print_wrapped(verb->description, 0);
    puts("\noptions:");
    for (const fpg_option *const *option = verb->options; *option; option++) {
        print_option_help(*option);
    }
    print_option_help(&(fpg_option){.name = "help", .help = "Print this help.", .letter = 'h'});
    printf("\nexample: fpgen %s %s\n", verb->name, verb->example);
}
