// cmocka, with what it needs first, and the helpers that go with it.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "support/formats.h"
#include "support/paths.h"

#define TEST(name) static void name(__attribute__((unused)) void **cmocka_state)

#define RUN_TESTS(...)                                    \
    do {                                                  \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        test_device();                                    \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    } while (0)

#define CASE cmocka_unit_test

#define assert_contains(text, part)                      \
    do {                                                 \
        if (!strstr(text, part)) {                       \
            fail_msg("`%s` is not in:\n%s", part, text); \
        }                                                \
    } while (0)

#define assert_refused(call, status, part)       \
    do {                                         \
        assert_int_equal(call, status);          \
        assert_contains(fpg_last_error(), part); \
    } while (0)

static inline uint32_t bits_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline uint64_t wide_bits_of(double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Runs a shell command, and returns its exit status as system() does.
FPG_PRINTF(1, 2)
static inline int shell(const char *format, ...) {
    char command[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    return system(command);
}
