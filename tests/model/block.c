// A block's threads as fibers, scheduled as unkindly as the hardware may.
//
// Each warp runs as far ahead as the barriers let it. Shared memory starts as NaNs. An asynchronous
// copy spoils its target at once and delivers only at the wait that covers it. So a missing barrier
// or wait gives wrong results here.
#include <string.h>

#include "internal.h"

enum {
    MOST_THREADS = 256,
    MOST_COPIES = 256
};

typedef enum {
    READY,
    AT_WARP,
    AT_BLOCK,
    DONE
} state;

typedef struct {
    uint8_t *shared;
    const uint8_t *global;
    uint32_t bytes, present;
    int group;
} copy;

typedef struct {
    model_fiber *fiber;
    state state;
    model_operation operation;
    model_lane *lane;
    copy copies[MOST_COPIES];
    int copy_count, open_group;
} thread;

static thread threads[MOST_THREADS];
static model_position position;
static size_t shared_size;
static const model_kernel *kernel;
static const void *job;

const model_position *model_where(void) {
    return &position;
}

static void wait_in(state waiting) {
    threads[position.thread].state = waiting;
    model_yield();
}

static bool is_shared(const uint8_t *address, size_t bytes) {
    const uintptr_t offset = (uintptr_t)address - (uintptr_t)position.shared;
    return offset % bytes == 0 && offset < shared_size && bytes <= shared_size - offset;
}

void model_sync_block(void) {
    wait_in(AT_BLOCK);
}

void model_join_warp(model_operation operation, model_lane *lane) {
    MODEL_REQUIRE(operation <= MODEL_VOTE || model_architecture() >= 80);
    MODEL_REQUIRE(!lane->row || is_shared(lane->row, 16));
    threads[position.thread].operation = operation;
    threads[position.thread].lane = lane;
    wait_in(AT_WARP);
}

void model_copy_async(uint8_t *shared, const uint8_t *global, uint32_t bytes, uint32_t present) {
    thread *t = &threads[position.thread];
    MODEL_REQUIRE(is_shared(shared, bytes) && (uintptr_t)global % bytes == 0 && present <= bytes);
    MODEL_REQUIRE(t->copy_count < MOST_COPIES);
    memset(shared, 0xFF, bytes);
    t->copies[t->copy_count++] = (copy){shared, global, bytes, present, t->open_group};
}

void model_commit_copies(void) {
    threads[position.thread].open_group++;
}

void model_wait_for_copies(int pending) {
    thread *t = &threads[position.thread];
    int done = 0;
    for (; done < t->copy_count && t->copies[done].group < t->open_group - pending; done++) {
        const copy *c = &t->copies[done];
        memset(c->shared, 0, c->bytes);
        memcpy(c->shared, c->global, c->present);
    }
    t->copy_count -= done;
    memmove(t->copies, t->copies + done, (size_t)t->copy_count * sizeof(copy));
}

static void run_thread(void) {
    kernel->body(job);
    MODEL_REQUIRE(threads[position.thread].copy_count == 0);
    threads[position.thread].state = DONE;
}

// Until its lanes have all reached a barrier of the block, or the end.
static state run_warp(uint32_t first) {
    for (;;) {
        model_lane *lanes[32];
        for (uint32_t lane = 0; lane < 32; lane++) {
            const thread *t = &threads[first + lane];
            position.thread = first + lane;
            model_resume(t->fiber);
            MODEL_REQUIRE(t->state == threads[first].state);
            MODEL_REQUIRE(t->state != AT_WARP || t->operation == threads[first].operation);
            lanes[lane] = t->lane;
        }
        if (threads[first].state != AT_WARP) {
            return threads[first].state;
        }
        model_compute(threads[first].operation, lanes);
    }
}

// The warp that leads changes from barrier to barrier.
static void run_block(uint32_t warps) {
    memset(position.shared, 0xFF, shared_size);
    for (uint32_t round = 0;; round++) {
        const state first = run_warp(32 * (round % warps));
        for (uint32_t warp = 1; warp < warps; warp++) {
            MODEL_REQUIRE(run_warp(32 * ((round + warp) % warps)) == first);
        }
        if (first == DONE) {
            return;
        }
    }
}

void model_run_grid(const model_kernel *launched, const void *launched_job,
                    const uint32_t blocks[3], uint32_t thread_count, size_t shared_bytes) {
    void *shared = NULL;
    MODEL_REQUIRE(thread_count % 32 == 0 && thread_count > 0 && thread_count <= MOST_THREADS);
    MODEL_REQUIRE(posix_memalign(&shared, 1024, shared_bytes + !shared_bytes) == 0);
    kernel = launched;
    job = launched_job;
    shared_size = shared_bytes;
    position = (model_position){.blocks = {blocks[0], blocks[1], blocks[2]}, .shared = shared};
    for (uint32_t i = 0; i < thread_count; i++) {
        threads[i].fiber = threads[i].fiber ? threads[i].fiber : model_new_fiber(run_thread);
    }
    for (uint64_t i = (uint64_t)blocks[0] * blocks[1] * blocks[2]; i-- > 0;) {
        position.block[0] = (uint32_t)(i % blocks[0]);
        position.block[1] = (uint32_t)(i / blocks[0] % blocks[1]);
        position.block[2] = (uint32_t)(i / blocks[0] / blocks[1]);
        run_block(thread_count / 32);
    }
    free(shared);
}
