#include "cuda/packing.h"

#include <math.h>
#include <string.h>

#include "core/environment.h"
#include "cuda/architecture.h"
#include "lanes.h"

#include "decode.h"

enum {
    HALF_BITS = 16,
    HALF_MASK = 0xFFFF,
    SIGN = 0x8000,
    BOTH_HALVES = 0x10001
};

fpg_status fpg_choose_packing(int architecture, const fpg_format *activations,
                              const fpg_format *weights, fpg_packing *packing) {
    *packing = (fpg_packing){0};
    FPG_TRY(fpg_choose_carriers(activations, weights, FPG_16_BIT_KINDS, &packing->carriers));
    const fpg_description *d = &weights->description;
    const fpg_description *carrier = &packing->carriers.b.carrier->description;
    if (architecture < FPG_OLDEST_FOR_MMA || carrier->storage_bits != HALF_BITS ||
        fpg_width(d) > FPG_WIDEST_PACKED || d->mantissa_bits > carrier->mantissa_bits ||
        d->exponent_bits > carrier->exponent_bits) {
        return FPG_OK;
    }
    const bool fills = !fpg_has_subnormal_binade(d) && d->exponent_bits < carrier->exponent_bits;
    const int offset = fills ? 1 << d->exponent_bits : 0;
    const int exponent = d->bias + offset - carrier->bias;
    packing->width = fpg_width(d);
    packing->shift = carrier->mantissa_bits - d->mantissa_bits;
    packing->fill = ((uint32_t)offset << carrier->mantissa_bits) * BOTH_HALVES;
    // In binary32's range the sums would underflow before the epilogue could undo a factor.
    packing->lift = carrier->exponent_bits == 8 ? -exponent : 0;
    packing->exponent = exponent + packing->lift;
    return FPG_OK;
}

static uint32_t fields_of(const fpg_packing *packing, uint32_t code) {
    const fpg_codec *f = &packing->carriers.b.scaled->codec;
    return (code & f->magnitude_mask) << packing->shift | (code > f->magnitude_mask ? SIGN : 0);
}

// Both halves of a word have the same plan, and a rotation keeps them 16 bits apart. So a word is
// 16 slots in a circle.
static uint32_t rotated_slots(uint32_t slots, int left) {
    return (slots << left | slots >> (HALF_BITS - left)) & HALF_MASK;
}

typedef struct {
    uint32_t wanted[FPG_PACKED_PAIRS]; // the bits of each pair that have no slot yet
    uint32_t vacant[FPG_WIDEST_PACKED];
    uint32_t rotations[FPG_WIDEST_PACKED]; // that cost no further instruction
} seating;

// The piece with the most bits. Its mask is for one half, and zero if no bit is left.
static fpg_piece best_piece(const seating *s, int width) {
    fpg_piece best = {0};
    int best_score = 1;
    for (int pair = 0; pair < FPG_PACKED_PAIRS; pair++) {
        for (int place = 0; s->wanted[pair] && place < width * HALF_BITS; place++) {
            const int word = place / HALF_BITS;
            const int rotation = place % HALF_BITS;
            const uint32_t mask = s->wanted[pair] & rotated_slots(s->vacant[word], rotation);
            const int score =
                2 * __builtin_popcount(mask) + (int)(s->rotations[word] >> rotation & 1);
            if (score > best_score) {
                best = (fpg_piece){pair, word, rotation, mask};
                best_score = score;
            }
        }
    }
    return best;
}

int fpg_list_pieces(const fpg_packing *packing, fpg_piece pieces[FPG_MOST_PIECES]) {
    seating s;
    for (int pair = 0; pair < FPG_PACKED_PAIRS; pair++) {
        s.wanted[pair] = fields_of(packing, (1u << packing->width) - 1);
    }
    for (int word = 0; word < FPG_WIDEST_PACKED; word++) {
        s.vacant[word] = HALF_MASK;
        s.rotations[word] = 1;
    }
    for (int count = 0;; count++) {
        fpg_piece piece = best_piece(&s, packing->width);
        if (!piece.mask) {
            return count;
        }
        s.wanted[piece.pair] &= ~piece.mask;
        s.vacant[piece.word] &= ~rotated_slots(piece.mask, HALF_BITS - piece.rotation);
        s.rotations[piece.word] |= 1u << piece.rotation;
        piece.mask *= BOTH_HALVES;
        pieces[count] = piece;
    }
}

static double value_of(const fpg_format *format, uint32_t code) {
    const uint32_t bits = fpg_decode(&format->codec, code << format->codec.padding_below);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

bool fpg_find_fixups(const fpg_packing *packing, uint32_t *codes) {
    const fpg_carried *b = &packing->carriers.b;
    const fenv_t theirs = fpg_use_default_environment();
    bool is_any = false;
    for (uint32_t code = 0; code < 1u << packing->width; code++) {
        const uint32_t fields = fields_of(packing, code) | (packing->fill & HALF_MASK);
        const double quick = ldexp(value_of(b->carrier, fields), packing->lift - packing->exponent);
        const double exact = ldexp(value_of(b->scaled, code), -b->exponent);
        if (quick != exact && !(isnan(quick) && isnan(exact))) {
            codes[code / 32] |= 1u << code % 32;
            is_any = true;
        }
    }
    fesetenv(&theirs);
    return is_any;
}

// Tensor cores align a subnormal as if it were normal, which is up to 2^mantissa_bits too large.
double fpg_packing_error_bound(const fpg_packing *packing) {
    const fpg_description *d = &packing->carriers.b.scaled->description;
    const bool stays_subnormal = fpg_has_subnormal_binade(d) && packing->lift == 0;
    return stays_subnormal ? ldexp(1, d->mantissa_bits - 21) : 0;
}
