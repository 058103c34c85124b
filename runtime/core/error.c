#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MESSAGE_BYTES = 4096
};

static _Thread_local char last_error[MESSAGE_BYTES];

const char *fpg_last_error(void) {
    return last_error;
}

const char *fpg_version(void) {
    return FPG_VERSION;
}

void fpg_set_error(const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}

void fpg_log(const char *format, ...) {
    const char *setting = getenv("FPGEN_LOG");
    if (!setting || !*setting || strcmp(setting, "0") == 0) {
        return;
    }
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "fpgen: %s\n", message);
}
