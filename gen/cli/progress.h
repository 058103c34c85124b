// The thread pool for long work on files. It shows progress on a terminal, and stops cleanly on a
// signal.
#pragma once

#include "checkpoint/quantise/thread_pool.h"

typedef struct fpg_progress_bar {
    const char *verb; // such as "converting"
    double total, done;
    double started, shown; // when the phase began, and when the line was last drawn, in seconds
    bool is_visible, has_shown;
    fpg_thread_pool pool;
} fpg_progress_bar;

// Opens the pool. From here on, a signal such as SIGINT makes the running pass fail instead of
// killing the process, so that the caller can remove its temporary files.
fpg_status fpg_start_progress(const char *verb, double total, fpg_progress_bar *progress);

// Whether such a signal has arrived.
bool fpg_is_interrupted(void);

// Closes the pool. If a signal arrived, it is raised again now, and kills the process.
void fpg_end_progress(fpg_progress_bar *progress);
