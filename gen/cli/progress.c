#include "cli/progress.h"

#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "bench/bench.h"

static const int stopping_signals[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE,
                                       SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU};
static _Atomic int caught;

static void note_signal(int number) {
    caught = number;
}

// A signal that the parent process made us ignore, as nohup does, stays ignored.
static void handle_signals(void (*handler)(int)) {
    for (size_t i = 0; i < FPG_COUNT(stopping_signals); i++) {
        if (signal(stopping_signals[i], handler) == SIG_IGN) {
            signal(stopping_signals[i], SIG_IGN);
        }
    }
}

// The pass that finds scales adds nothing to the percentage, so the elapsed time shows that the
// program is still working.
static void show(const fpg_progress_bar *p, double elapsed, bool finds_scales) {
    const double share = p->total > 0 ? fmin(p->done / p->total, 1) : 0;
    fprintf(stderr, "\r%s: %3.0f%%", p->verb, floor(100 * share));
    if (elapsed >= 1) {
        fprintf(stderr, " in %.0f s", elapsed);
    }
    if (elapsed >= 1 && share > 0) {
        fprintf(stderr, ", %.0f s to go", ceil(elapsed * (1 - share) / share));
    }
    fputs(finds_scales ? ", finding scales\033[K" : "\033[K", stderr);
}

static bool watch(void *context, double work) {
    fpg_progress_bar *p = context;
    p->done += work;
    const double now = p->is_visible ? fpg_now() : 0;
    if (p->is_visible && (!p->has_shown || now - p->shown >= 0.1)) {
        show(p, now - p->started, work == 0);
        p->shown = now;
        p->has_shown = true;
    }
    return !caught;
}

static void begin_phase(void *context, const char *verb, double total) {
    fpg_progress_bar *p = context;
    p->verb = verb;
    p->total = total;
    p->done = 0;
    p->started = fpg_now();
    if (p->is_visible && total > 0) {
        show(p, 0, false);
        p->has_shown = true;
    }
}

fpg_status fpg_start_progress(const char *verb, double total, fpg_progress_bar *progress) {
    *progress = (fpg_progress_bar){
        .verb = verb, .total = total, .started = fpg_now(), .is_visible = isatty(STDERR_FILENO)};
    handle_signals(note_signal);
    signal(SIGXFSZ, SIG_IGN); // a write past the size limit then fails with EFBIG
    FPG_TRY(fpg_open_thread_pool(&progress->pool));
    progress->pool.context = progress;
    progress->pool.on_progress = watch;
    progress->pool.begin_phase = begin_phase;
    return FPG_OK;
}

bool fpg_is_interrupted(void) {
    return caught != 0;
}

void fpg_end_progress(fpg_progress_bar *progress) {
    fputs(progress->has_shown ? "\r\033[K" : "", stderr);
    fpg_close_thread_pool(&progress->pool);
    handle_signals(SIG_DFL);
    if (caught) {
        raise(caught);
    }
}
