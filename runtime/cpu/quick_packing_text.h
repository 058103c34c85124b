// Words to and from a dense bit stream by byte shuffles, 16 bytes of words to each part.
//
// Neighbours can share a byte of the stream, but never two that are one apart. So one shuffle moves
// the even items and another the odd ones. Parts are stored and loaded whole, which reaches past
// their share of the stream, so the stream is copied from or to a buffer that has the room.
#pragma once

#include <stdalign.h>

#include "cpu/packing_text.h"
#include "cpu/quick_text.h"

enum {
    PARTS = VECTOR_BYTES / FPG_SHUFFLE_BYTES
};

FPG_INLINE fpg_lanes shift_slots(fpg_lanes slots, fpg_lanes shifts, size_t slot_bits) {
    return slot_bits == 16   ? (fpg_lanes)((fpg_halves)slots * (fpg_halves)shifts)
           : slot_bits == 32 ? slots << shifts
                             : (fpg_lanes)((fpg_quads)slots << (fpg_quads)shifts);
}

// Closes the gaps between the words of each slot.
FPG_INLINE fpg_lanes make_fields(uint32_t bits, uint32_t word_bits, size_t slot_bits,
                                 fpg_lanes words) {
    if (slot_bits == 64) {
        return (fpg_lanes)squeezed(bits, word_bits, (fpg_quads)words);
    }
    if (word_bits == 8) {
        words = weigh_pairs_8(each_word(1 + (0x100u << bits), 16), words);
    }
    return weigh_pairs_16(words, fpg_splat(1 + (0x10000u << 16 / word_bits * bits)));
}

// The stream overwrites the words from their start, and never catches up with what is unread.
FPG_INLINE void join_words(const fpg_format *format, uint32_t word_bits, size_t slot_bits,
                           uint8_t *words, size_t count) {
    const fpg_packing *p = &format->shortcuts.packing;
    const uint32_t bits = format->codec.storage_bits;
    const size_t stride = p->stream_bytes;
    const fpg_lanes shifts = each_part(p->join[0].shifts);
    const fpg_lanes even = each_part(p->join[0].sources);
    const fpg_lanes odd = each_part(p->join[1].sources);
    uint8_t *stream = words;
    for (size_t at = 0; at < count * word_bits / 8; at += VECTOR_BYTES, stream += PARTS * stride) {
        const fpg_lanes fields = shift_slots(
            make_fields(bits, word_bits, slot_bits, load_32(words + at)), shifts, slot_bits);
        store_parts(stream, stride, shuffle_bytes(fields, even) | shuffle_bytes(fields, odd));
    }
}

// Bits of the next word may be left above a word's own, where decoding ignores them.
FPG_INLINE void cut_words(const fpg_packing *p, uint32_t word_bits, const uint8_t *stream,
                          uint8_t *words, size_t count) {
    const size_t stride = p->stream_bytes;
    const fpg_lanes sources[2] = {each_part(p->cut[0].sources), each_part(p->cut[1].sources)};
    const fpg_lanes shifts[2] = {each_part(p->cut[0].shifts), each_part(p->cut[1].shifts)};
    const uint64_t lower = repeated_ones(word_bits, 2 * word_bits);
    for (size_t at = 0; at < count * word_bits / 8; at += VECTOR_BYTES, stream += PARTS * stride) {
        const fpg_lanes parts = load_parts(stream, stride);
        const fpg_lanes even =
            shift_slots(shuffle_bytes(parts, sources[0]), shifts[0], 2 * word_bits);
        const fpg_lanes odd =
            shift_slots(shuffle_bytes(parts, sources[1]), shifts[1], 2 * word_bits);
        store_32(words + at,
                 (fpg_lanes)(((fpg_quads)even >> word_bits & lower) | ((fpg_quads)odd & ~lower)));
    }
}

static void copy_out(const uint8_t *from, uint8_t *to, size_t bytes, bool streams) {
    size_t done = 0;
    for (; streams && done + VECTOR_BYTES <= bytes; done += VECTOR_BYTES) {
        stream_lanes(to + done, load_32(from + done));
    }
    memcpy(to + done, from + done, bytes - done);
}

static void pack_quickly(const fpg_format *format, uint8_t *words, uint8_t *stream, size_t count,
                         fpg_traffic traffic) {
    const uint32_t bits = format->codec.storage_bits;
    if (format->shortcuts.packing.stream_bytes == 0) {
        pack(bits, words, stream, count);
        return;
    }
    if (bits < 8) {
        join_words(format, 8, 32, words, count);
    } else if (bits <= FPG_MOST_WEIGHED_BITS) {
        join_words(format, 16, 32, words, count);
    } else if (bits < 16) {
        join_words(format, 16, 64, words, count);
    } else {
        join_words(format, 32, 64, words, count);
    }
    copy_out(words, stream, count * bits / 8, traffic.streams);
}

static void unpack_quickly(const fpg_format *format, const uint8_t *stream, uint8_t *words,
                           size_t count, fpg_traffic traffic) {
    const fpg_packing *p = &format->shortcuts.packing;
    const uint32_t bits = format->codec.storage_bits;
    const size_t bytes = count * bits / 8;
    for (size_t at = 0; traffic.prefetches && at < bytes; at += 128) {
        prefetch_for(stream + at, 128);
    }
    if (p->stream_bytes == 0) {
        unpack(bits, stream, words, count);
        return;
    }
    alignas(64) uint8_t roomy[4 * FPG_BLOCK];
    memcpy(roomy, stream, bytes);
    memset(roomy + bytes, 0, FPG_SHUFFLE_BYTES);
    if (bits < 8) {
        cut_words(p, 8, roomy, words, count);
    } else if (bits < 16) {
        cut_words(p, 16, roomy, words, count);
    } else {
        cut_words(p, 32, roomy, words, count);
    }
}
