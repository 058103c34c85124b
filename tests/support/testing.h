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

// A test that only reports a fault goes on, so that one run on a GPU shows the others too, and the
// rehearsal does all of its work. It fails at its end.
static long reported_faults;

enum {
    MAX_PRINTED_FAULTS = 20
};

#define report_fault(format, ...)                                              \
    (reported_faults++ < MAX_PRINTED_FAULTS                                    \
         ? print_error("%s:%d: " format "\n", __FILE__, __LINE__, __VA_ARGS__) \
         : (void)0)

#define report_unless(condition) ((condition) ? (void)0 : report_fault("not so: %s", #condition))

#define report_unless_equal(got, wanted)                                      \
    do {                                                                      \
        const unsigned long long pair[] = {(unsigned long long)(got),         \
                                           (unsigned long long)(wanted)};     \
        if (pair[0] != pair[1]) {                                             \
            report_fault("%s is 0x%llX, not 0x%llX", #got, pair[0], pair[1]); \
        }                                                                     \
    } while (0)

static inline int fail_after_faults(__attribute__((unused)) void **cmocka_state) {
    const long faults = reported_faults;
    reported_faults = 0;
    return faults ? -1 : 0;
}

#define CASE(test) cmocka_unit_test_teardown(test, fail_after_faults)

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
