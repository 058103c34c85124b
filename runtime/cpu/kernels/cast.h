// The CPU's cast kernels, as the code in cpu/cast/ sees them. cast.inc is their one source.
//
// An element's bits are stored in a "word": the smallest of 8, 16 and 32 bits that holds them.
// Elements of other widths can also be packed into a dense bit stream. Arrays of floats are passed
// as bytes, because they may have any alignment, and single floats are often passed as their bits.
#pragma once

#include "format/format.h"

// Sizes, in elements.
enum {
    FPG_STEP = 64,         // a kernel's count is a multiple of this, unless it says otherwise
    FPG_GRAIN = 16,        // a "grain" of this many elements shares one of fpg_access.factors
    FPG_ROW_CHUNK = 4096,  // the longest piece of a row that a scaled cast takes at a time
    FPG_L1_ELEMENTS = 1024 // so few that their intermediate forms stay in the L1 cache
};

// The counter-based RNG of stochastic rounding. Element i uses the counter first + i x step.
typedef struct fpg_chunk_rng {
    uint64_t key;
    uint64_t first;
    uint64_t step;
} fpg_chunk_rng;

// Rounds values to words. `rng` is NULL unless the rounding is stochastic.
typedef void fpg_encoder(const fpg_codec *f, const uint8_t *values, uint8_t *words, size_t count,
                         const fpg_chunk_rng *rng);

typedef void fpg_scaler(const uint8_t *floats, float scale, uint8_t *results, size_t count);

// How a fast loop reads and writes. The first two members are for arrays larger than the caches.
typedef struct fpg_access {
    bool prefetches; // the input is prefetched
    bool streams;    // the output, which is aligned to 16 bytes, gets non-temporal stores
    bool is_packed;  // the words are a dense bit stream; the format must have packing shuffles
    // Fused scaling, for 8-bit words only. `factors` is NULL, or has a float for each grain. Values
    // are multiplied by it, unchecked, before they are encoded or after they are decoded. If
    // `divides` is set, encoding divides by it instead.
    bool divides;
    const uint32_t *factors;
} fpg_access;

typedef void fpg_cast_loop(const fpg_format *format, const uint8_t *from, uint8_t *to, size_t count,
                           fpg_access access);

// How `count` floats divide into scale blocks. {100, 20, 32} is blocks of 20, 32, 32 and 16: the
// first is shorter than `length` when the floats start in the middle of a block.
typedef struct fpg_blocks {
    size_t count, first, length;
} fpg_blocks;

// The first two follow call/cast.h: finite operands give a finite result, and every NaN becomes the
// canonical one. The unchecked two are the bare IEEE operations.
typedef enum fpg_block_operation {
    FPG_MULTIPLY,
    FPG_DIVIDE,
    FPG_MULTIPLY_UNCHECKED,
    FPG_DIVIDE_UNCHECKED
} fpg_block_operation;

// Applies each block's factor and offset to any count of floats, and may work in place. `offsets`
// is unused if the rule has none.
typedef void fpg_offset_loop(const fpg_rule *rule, const uint8_t *from, fpg_blocks blocks,
                             const uint32_t *factors, const uint32_t *offsets, uint8_t *to);

typedef enum fpg_source_type {
    FPG_SOURCE_F32,
    FPG_SOURCE_BF16,
    FPG_SOURCE_FP16
} fpg_source_type;

// The parameters of the fused quantising kernel, cast_quantise.inc.
typedef struct fpg_quantise_params {
    fpg_source_type source;
    const fpg_format *scaled;  // the destination's format
    const fpg_format *element; // with the call's rounding; it has a fast path and at most 8 bits
    size_t length;             // the elements in a block: a multiple of FPG_GRAIN
    size_t unit;               // the least common multiple of `length` and FPG_STEP
    size_t chunk;              // the elements taken at a time: whole units, up to FPG_ROW_CHUNK
    int64_t scale_stride;      // the bytes from one block's scale to the next
    uint32_t tensor_scale;     // a float's bits
    bool has_tensor_scale;
    bool inverts_exactly;     // every divisor has an exact reciprocal in f32
    bool prefetches, streams; // as in fpg_access
} fpg_quantise_params;

// One instruction set's kernels.
typedef struct fpg_kernels {
    // The general conversions, which take every format and value. They are the slow path.
    fpg_encoder *encode_f32;
    fpg_encoder *encode_f64;
    void (*decode)(const fpg_codec *f, const uint8_t *words, uint8_t *floats, size_t count);
    void (*widen)(const uint8_t *floats, uint8_t *doubles, size_t count);
    // Between words and a dense bit stream. `pack` overwrites the words.
    void (*pack)(uint32_t bits, uint8_t *words, uint8_t *stream, size_t count);
    void (*unpack)(uint32_t bits, const uint8_t *stream, uint8_t *words, size_t count);
    // The per-tensor operations of call/cast.h. They may work in place.
    fpg_scaler *multiply, *divide;
    // Takes any count, and returns the bits of the amax.
    uint32_t (*find_amax)(const uint8_t *floats, size_t count);
    // These two take any count. `amax` and `factors` have a float for each block, and room for
    // FPG_STEP more. find_block_amax only ever raises `amax`. scale_blocks may work in place.
    void (*find_block_amax)(const uint8_t *floats, fpg_blocks blocks, bool finite_only,
                            uint32_t *amax);
    void (*scale_blocks)(fpg_block_operation operation, const uint8_t *from, fpg_blocks blocks,
                         const uint32_t *factors, uint8_t *to);
    // Loops over the functions of templates/numeric/scales.h. count_magnitudes takes any count, and
    // apply_rule may work in place.
    void (*count_magnitudes)(const fpg_rule *rule, const uint8_t *floats, uint8_t *magnitudes,
                             size_t count);
    void (*apply_rule)(const fpg_rule *rule, const uint32_t *tensor_scale, const uint32_t *amax,
                       uint32_t *scales, size_t count);
    void (*find_divisors)(const uint32_t *factors, bool inverts, uint32_t *divisors, size_t count);
    uint32_t (*tensor_scale_for)(const fpg_rule *rule, uint32_t amax);
    // Loops over fpg_unrounded_element and fpg_dequantised, of templates/numeric/offsets.h.
    fpg_offset_loop *to_element_units, *from_element_units;
    const struct fpg_range_kernels *ranges; // cast_ranges.h

    // The fast paths, which are NULL in the scalar kernels. They need the floating-point mode of
    // fp_mode.h. The first two give the same bits as encode_f32 without an RNG, and as decode.
    fpg_cast_loop *encode_fast, *decode_fast;
    // Quantises any count of values from the start of a block, and raises `amax` unless that is
    // NULL. It stops before a chunk that needs the slow path, and returns the count that it wrote.
    size_t (*quantise_blocks)(const fpg_quantise_params *q, const uint8_t *values,
                              uint8_t *elements, uint8_t *scales, size_t count, uint32_t *amax);
} fpg_kernels;

extern const fpg_kernels fpg_scalar_kernels, fpg_avx2_kernels, fpg_avx512_kernels, fpg_neon_kernels;
