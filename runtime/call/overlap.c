// Decides exactly whether two strided views share a byte, as NumPy's shares_memory does.
//
// Each byte of view A is A's first byte plus some steps along A's axes. Each byte of view B is B's
// last byte minus some steps along B's axes. So the views overlap if the distance from A's first
// byte to B's last is a sum of steps along the axes of both. A search from the longest stride down
// decides that. Two views of one matrix have the same strides, and then the search tries at most
// two counts of each.
#include "call/overlap.h"

#include <stdlib.h>

enum {
    VIEW_AXES = 4 // batches, rows, columns of scales, and the bytes that follow each other
};

typedef struct {
    int64_t stride;
    int64_t steps; // one less than the count
} axis;

typedef struct {
    axis axes[VIEW_AXES];
} layout;

static inline layout layout_of_elements(const fpg_tensor *t) {
    const int64_t stored_rows = t->transposed ? t->columns : t->rows;
    const int64_t length = t->transposed ? t->rows : t->columns;
    return (layout){{{t->batch_stride, t->batches - 1},
                     {t->row_stride, stored_rows - 1},
                     {1, fpg_packed_bytes(length, fpg_storage_bits(t->format)) - 1}}};
}

static inline layout layout_of_scales(const fpg_tensor *t) {
    const fpg_scales *s = &t->scales;
    return (layout){{{s->batch_stride, t->batches - 1},
                     {s->row_stride, s->rows - 1},
                     {s->column_stride, s->columns - 1},
                     {1, fpg_scale_entry_bytes(t->format) - 1}}};
}

static inline layout layout_of_tensor_scales(const fpg_tensor *t) {
    return (layout){{{t->scale_batch_stride, t->batches - 1}, {1, sizeof(float) - 1}}};
}

static inline fpg_byte_span span_of(const void *data, layout l) {
    fpg_byte_span span = {(uintptr_t)data, 1};
#pragma GCC unroll 4
    for (int i = 0; i < VIEW_AXES; i++) {
        const int64_t reach = l.axes[i].stride * l.axes[i].steps;
        span.first += (uintptr_t)fpg_smaller(reach, 0);
        span.count += (uint64_t)llabs(reach);
    }
    return span;
}

static inline fpg_byte_span span_of_elements(const fpg_tensor *t) {
    return t->data && !fpg_is_empty(t) ? span_of(t->data, layout_of_elements(t))
                                       : (fpg_byte_span){0};
}

fpg_footprint fpg_footprint_of_elements(const fpg_tensor *t, const char *name, bool is_written) {
    return (fpg_footprint){name, span_of_elements(t), t, FPG_ELEMENTS, is_written};
}

fpg_footprint fpg_footprint_of_scales(const fpg_tensor *t, const char *name, bool is_written) {
    const fpg_byte_span span = t->scales.data && !fpg_is_empty(t)
                                   ? span_of(t->scales.data, layout_of_scales(t))
                                   : (fpg_byte_span){0};
    return (fpg_footprint){name, span, t, FPG_BLOCK_SCALES, is_written};
}

fpg_footprint fpg_footprint_of_tensor_scale(const fpg_tensor *t, const char *name,
                                            bool is_written) {
    return fpg_has_batch_scales(t)
               ? (fpg_footprint){name, span_of(t->scale, layout_of_tensor_scales(t)), t,
                                 FPG_TENSOR_SCALES, is_written}
               : fpg_footprint_of_float(t->scale, name, is_written);
}

// Adds an axis to a list in ascending order of stride, and returns the new count.
static int insert(axis *axes, int count, axis added) {
    if (added.steps == 0 || added.stride == 0) {
        return count;
    }
    added.stride = llabs(added.stride);
    int i = count;
    for (; i > 0 && axes[i - 1].stride > added.stride; i--) {
        axes[i] = axes[i - 1];
    }
    axes[i] = added;
    return count + 1;
}

static int insert_axes(axis *axes, int count, const fpg_footprint *f) {
    const layout l = !f->tensor                     ? (layout){{{1, (int64_t)f->span.count - 1}}}
                     : f->part == FPG_BLOCK_SCALES  ? layout_of_scales(f->tensor)
                     : f->part == FPG_TENSOR_SCALES ? layout_of_tensor_scales(f->tensor)
                                                    : layout_of_elements(f->tensor);
    for (const axis *a = l.axes; a < l.axes + VIEW_AXES; a++) {
        count = insert(axes, count, *a);
    }
    return count;
}

// Merges two axes wherever their steps together reach every multiple of the shorter stride.
static int merge(axis *axes, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        axis *last = kept ? &axes[kept - 1] : NULL;
        const int64_t ratio = last ? axes[i].stride / last->stride : 0;
        if (last && ratio * last->stride == axes[i].stride && ratio <= last->steps + 1) {
            last->steps += ratio * axes[i].steps;
        } else {
            axes[kept++] = axes[i];
        }
    }
    return kept;
}

// `reach` is the distance covered by all steps along these axes. It must be at least `distance`.
static bool is_sum_of_steps(const axis *axes, int count, int64_t reach, int64_t distance) {
    if (count == 0) {
        return distance == 0;
    }
    const axis longest = axes[count - 1];
    const int64_t rest = reach - longest.stride * longest.steps;
    for (int64_t steps = fpg_smaller(longest.steps, distance / longest.stride);
         steps >= 0 && distance - steps * longest.stride <= rest; steps--) {
        if (is_sum_of_steps(axes, count - 1, rest, distance - steps * longest.stride)) {
            return true;
        }
    }
    return false;
}

static inline bool spans_meet(fpg_byte_span a, fpg_byte_span b) {
    return a.count && b.count && (b.first - a.first < a.count || a.first - b.first < b.count);
}

// The slow path, for two operands whose spans meet.
static bool share_a_byte(const fpg_footprint *a, const fpg_footprint *b) {
    axis axes[2 * VIEW_AXES];
    const int count = merge(axes, insert_axes(axes, insert_axes(axes, 0, a), b));
    return is_sum_of_steps(axes, count, (int64_t)(a->span.count + b->span.count - 2),
                           (int64_t)(b->span.first + b->span.count - 1 - a->span.first));
}

fpg_status fpg_check_disjoint(const fpg_footprint *operands, size_t count) {
    const fpg_footprint *const end = operands + count;
    for (const fpg_footprint *output = operands; output < end; output++) {
        if (!output->is_written || !output->span.count) {
            continue;
        }
        for (const fpg_footprint *other = operands; other < end; other++) {
            if (spans_meet(output->span, other->span) && other != output &&
                share_a_byte(output, other)) {
                return FPG_INVALID("%s and %s overlap", other->name, output->name);
            }
        }
    }
    return FPG_OK;
}

bool fpg_elements_overlap(const fpg_tensor *a, const fpg_tensor *b) {
    const fpg_byte_span spans[] = {span_of_elements(a), span_of_elements(b)};
    return spans_meet(spans[0], spans[1]) &&
           share_a_byte(&(fpg_footprint){.span = spans[0], .tensor = a},
                        &(fpg_footprint){.span = spans[1], .tensor = b});
}
