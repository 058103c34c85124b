#include "cli/cli.h"

#include <stdarg.h>
#include <stdlib.h>

FPG_PRINTF(1, 0)
static void print_error(const char *format, va_list arguments) {
    fflush(stdout);
    fputs("fpgen: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

fpg_exit fpg_usage_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    fputs("Run `fpgen --help` for usage.\n", stderr);
    return FPG_EXIT_USAGE;
}

fpg_exit fpg_failure(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    return FPG_EXIT_FAILED;
}

fpg_exit fpg_other_option(int option, char **argv) {
    const char *word = argv[optind - 1];
    if (option == 'h') {
        return fpg_print_help();
    }
    if (option == ':') {
        return fpg_usage_error("`%s` needs a value", word);
    }
    if (optopt && !(word[0] == '-' && word[1] == '-')) {
        return fpg_usage_error("unknown option `-%c`", optopt);
    }
    return fpg_usage_error("unknown option `%s`", word);
}

fpg_spec *fpg_load_specs(char *const *arguments, int count) {
    fpg_spec *specs = calloc((size_t)count + 1, sizeof *specs);
    if (!specs) {
        fpg_failure("out of memory");
        return NULL;
    }
    bool are_good = true;
    for (int i = 0; i < count; i++) {
        are_good &= fpg_load_spec(arguments[i], &specs[i], stderr) == FPG_OK;
    }
    if (!are_good) {
        fpg_free_specs(specs, count);
        return NULL;
    }
    return specs;
}

void fpg_free_specs(fpg_spec *specs, int count) {
    for (int i = 0; i < count; i++) {
        free(specs[i].description);
    }
    free(specs);
}
