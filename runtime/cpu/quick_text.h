// What the loops that take shortcuts share. They work on groups of four vectors of floats, and on
// words of 8, 16 or 32 bits side by side, so that special cases cost little for narrow formats.
#pragma once

#include "cpu/arithmetic_text.h"
#include "cpu/kernels.h"

#define UNROLLED _Pragma("GCC unroll 4")

enum {
    GROUP_VECTORS = 4,
    GROUP = GROUP_VECTORS * FPG_LANES,
    VECTOR_BYTES = sizeof(fpg_lanes),
    // Special numbers tend to come together, so the full conversion goes on for this long.
    DETOUR = 4 * FPG_STEP
};

FPG_INLINE fpg_lanes each_word(uint32_t value, size_t bits) {
    const uint32_t ones = UINT32_MAX >> (32 - bits);
    return fpg_splat((value & ones) * (UINT32_MAX / ones));
}

FPG_INLINE fpg_lanes left_by(fpg_lanes lanes, uint32_t count) {
    return shift_left(lanes, fpg_splat(count));
}

FPG_INLINE fpg_lanes right_by(fpg_lanes lanes, uint32_t count) {
    return shift_right(lanes, fpg_splat(count));
}

FPG_INLINE fpg_lanes min_words(fpg_lanes a, fpg_lanes b, size_t bits) {
    return bits == 8 ? min_8(a, b) : bits == 16 ? min_16(a, b) : fpg_min(a, b);
}

// Not zero where a is larger. Words of 32 bits are below 2^31.
FPG_INLINE fpg_lanes larger_words(fpg_lanes a, fpg_lanes b, size_t bits) {
    return bits == 8    ? excess_8(a, b)
           : bits == 16 ? excess_16(a, b)
                        : (fpg_lanes)((fpg_mask)a > (fpg_mask)b);
}

FPG_INLINE fpg_lanes equal_words(fpg_lanes a, fpg_lanes b, size_t bits) {
    return bits == 8    ? (fpg_lanes)((fpg_bytes)a == (fpg_bytes)b)
           : bits == 16 ? (fpg_lanes)((fpg_halves)a == (fpg_halves)b)
                        : (fpg_lanes)(a == b);
}

FPG_INLINE fpg_lanes negative_words(fpg_lanes a, size_t bits) {
    return bits == 8    ? (fpg_lanes)((fpg_signed_bytes)a < 0)
           : bits == 16 ? (fpg_lanes)((fpg_signed_halves)a < 0)
                        : (fpg_lanes)((fpg_mask)a < 0);
}

// The same 16 bytes in every part.
FPG_INLINE fpg_lanes each_part(const uint8_t *bytes) {
    return load_parts(bytes, 0);
}

// One core gets more from memory with several streams of requests than with one. So while a loop
// reads one window of addresses, it asks for the four quarters of the next side by side.
FPG_INLINE void prefetch_for(const uint8_t *from, size_t bytes) {
    enum {
        WINDOW = 1 << 16,
        STRIDE = 4 * 64
    };
    const uintptr_t address = (uintptr_t)from;
    if (address % STRIDE < bytes) {
        const uintptr_t first = (address | (WINDOW - 1)) + 1 + address % WINDOW / 4;
        UNROLLED for (uintptr_t quarter = 0; quarter < WINDOW; quarter += WINDOW / 4) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            __builtin_prefetch((const void *)(first + quarter), 0, 2);
        }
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
// it has written.
typedef size_t shortcut(const fpg_format *format, const uint8_t *from, uint8_t *to, size_t count,
                        fpg_traffic traffic);

// A copy of a loop, for constant further arguments.
#define SHORTCUT(name, loop, ...)                                                                \
    static size_t name(const fpg_format *format, const uint8_t *from, uint8_t *to, size_t count, \
                       fpg_traffic traffic) {                                                    \
        return loop(format, from, to, count, traffic, __VA_ARGS__);                              \
    }

typedef struct {
    shortcut *quickly; // or NULL
    void (*in_full)(const fpg_codec *f, const uint8_t *from, uint8_t *to, size_t count);
    size_t from_bytes, to_bytes; // of one element
} conversion;

FPG_INLINE void convert_with_detours(conversion c, const fpg_format *format, const uint8_t *from,
                                     uint8_t *to, size_t count, fpg_traffic traffic) {
    if (!c.quickly) {
        c.in_full(&format->codec, from, to, count);
        return;
    }
    for (size_t done = 0; done < count;) {
        done += c.quickly(format, from + done * c.from_bytes, to + done * c.to_bytes, count - done,
                          traffic);
        const size_t detour = count - done < DETOUR ? count - done : DETOUR;
        if (detour > 0) {
            c.in_full(&format->codec, from + done * c.from_bytes, to + done * c.to_bytes, detour);
        }
        done += detour;
    }
}
