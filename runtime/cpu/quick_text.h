// What the loops that take shortcuts share: how they reach memory, and their detours through the
// full conversions. They work on groups of four vectors of floats, whose words fill whole vectors.
#pragma once

#include <stdalign.h>

#include "cpu/arithmetic_text.h"
#include "cpu/quick_packing_text.h"

enum {
    GROUP_VECTORS = 4,
    GROUP = GROUP_VECTORS * FPG_LANES,
    // Special numbers tend to come together, so the full conversion goes on for this long.
    DETOUR = 4 * FPG_STEP
};

FPG_INLINE void prefetch_for(const uint8_t *from, size_t bytes) {
    UNROLLED for (size_t at = 0; at < bytes; at += 64) {
        __builtin_prefetch(ahead_of(from + at));
    }
}

FPG_INLINE void write_vectors(uint8_t *to, const fpg_lanes *vectors, size_t count, bool streams) {
    if (streams) {
        UNROLLED for (size_t i = 0; i < count; i++) {
            stream_lanes(to + i * VECTOR_BYTES, vectors[i]);
        }
    } else {
        UNROLLED for (size_t i = 0; i < count; i++) {
            store_32(to + i * VECTOR_BYTES, vectors[i]);
        }
    }
}

// Converts groups until one holds something that is not ordinary, and returns how many elements
// it has written. It reaches past the end of a packed stream.
typedef size_t shortcut(const fpg_format *format, const uint8_t *from, uint8_t *to, size_t count,
                        fpg_access access);

// Two copies of a loop, for packed words and for others, with constant further arguments.
#define SHORTCUT(name, loop, ...)                                                                \
    static size_t name(const fpg_format *format, const uint8_t *from, uint8_t *to, size_t count, \
                       fpg_access access) {                                                      \
        return access.is_packed                                                                  \
                   ? loop(format, from, to, count, access, __VA_ARGS__)                          \
                   : loop(format, from, to, count,                                               \
                          (fpg_access){access.prefetches, access.streams, false}, __VA_ARGS__);  \
    }

// 0, 1 or 2, for words of 8, 16 or 32 bits.
FPG_INLINE int word_size_index(const fpg_format *format) {
    return (format->codec.storage_bits > 8) + (format->codec.storage_bits > 16);
}

typedef struct {
    shortcut *quickly;       // or NULL
    fpg_quick_loop *in_full; // takes up to DETOUR elements
    size_t from_bits, to_bits;
} conversion;

static void convert_with_detours(const conversion *c, const fpg_format *format, const uint8_t *from,
                                 uint8_t *to, size_t count, fpg_access access) {
    for (size_t done = 0; done < count;) {
        if (c->quickly) {
            done += c->quickly(format, from + done * c->from_bits / 8, to + done * c->to_bits / 8,
                               count - done, access);
            done -= access.is_packed ? done % FPG_STEP : 0; // what packing in full needs
        }
        const size_t detour = count - done < DETOUR ? count - done : DETOUR;
        if (detour > 0) {
            c->in_full(format, from + done * c->from_bits / 8, to + done * c->to_bits / 8, detour,
                       access);
        }
        done += detour;
    }
}

// The last elements of a packed stream, which must go through a buffer that has room after them.
FPG_INLINE size_t cramped_elements(size_t count, uint32_t bits) {
    const size_t last = bits * FPG_STEP / 8 < FPG_SHUFFLE_BYTES ? 2 * FPG_STEP : FPG_STEP;
    return count < last ? count : last;
}
