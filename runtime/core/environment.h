// The floating-point environment: a caller's rounding mode or flush-to-zero must not reach our
// work.
#pragma once

#include <fenv.h>

// Gives this thread the default environment, and returns its own for fesetenv to put back.
static inline fenv_t fpg_use_default_environment(void) {
    fenv_t theirs;
    fegetenv(&theirs);
    fesetenv(FE_DFL_ENV);
    return theirs;
}
