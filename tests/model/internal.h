// What the parts of the model share.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "model.h"

// Where a real GPU would fault or hang.
#define MODEL_REQUIRE(condition)                                                               \
    do {                                                                                       \
        if (!(condition)) {                                                                    \
            fprintf(stderr, "GPU model: %s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                           \
        }                                                                                      \
    } while (0)

// FPGEN_MODEL_ARCH, or 90.
int model_architecture(void);

void model_run_grid(const model_kernel *launched, const void *launched_job,
                    const uint32_t blocks[3], uint32_t thread_count, size_t shared_bytes);

// Puts a copy of `argument` on a stream of the current context. Returns a CUresult.
int model_enqueue(void *stream, void (*work)(const void *argument), const void *argument,
                  size_t bytes);

// A fiber runs `body` each time that it is resumed after `body` has returned.
typedef struct model_fiber model_fiber;
model_fiber *model_new_fiber(void (*body)(void));
void model_resume(model_fiber *fiber);
void model_yield(void);
