// Stages rows of A. Each segment gets whole steps, so a step that two segments share appears twice:
//
//     A        | a a a a a a a a | a a a a b b b b | b b b b b b b b |    blocks of 12
//     staged   | a a a a a a a a | a a a a 0 0 0 0 | 0 0 0 0 b b b b | b b b b b b b b |
#include "cpu/gemm/activations.h"

#include <float.h>
#include <math.h>
#include <stdalign.h>
#include <string.h>

#include "cpu/cast/row_chunks.h"
#include "cpu/gemm/operands.h"

void fpg_size_activations(fpg_activations *to, fpg_segment_counts counts, int64_t rows) {
    enum {
        CACHE_LINE = 16 // words
    };
    const fpg_mac mac = to->config->mac;
    // bf16 needs the room of f32, because it is narrowed in place. A stride of an odd number of
    // cache lines keeps the microkernel's rows in different cache sets.
    const int64_t words =
        counts.steps * fpg_macs_per_step(fpg_is_integer_mac(mac) ? mac : FPG_MAC_F32);
    to->stride = (size_t)(fpg_ceil_div(words, CACHE_LINE) | 1) * CACHE_LINE;
    to->scale_stride = !fpg_is_integer_mac(mac) ? 0
                       : rows < 8               ? (size_t)rows
                                                : (size_t)(fpg_ceil_div(rows, 8) | 1) * 8;
    to->row_sum_stride = to->config->has_offsets ? (size_t)counts.scales | 1 : 0;
}

static bool is_in_safe_range(const fpg_cpu_gemm_config *config, const uint32_t *row, size_t count) {
    if (config->min_a == 0 && config->max_a == UINT32_MAX) {
        return true;
    }
    const int32_t min = (int32_t)config->min_a;
    const int32_t max = (int32_t)fpg_smaller(config->max_a, INT32_MAX);
    int32_t is_outside = 0;
    for (size_t i = 0; i < count; i++) {
        const int32_t magnitude = (int32_t)(row[i] & INT32_MAX);
        is_outside |= (magnitude > max) | ((magnitude < min) & (magnitude > 0));
    }
    return !is_outside;
}

// Moves a row's floats apart, in place, to give each segment whole steps. It works backwards, since
// values only move towards the end. Returns the new length.
static size_t spread_floats(const fpg_k_block *k_blocks, int64_t k_count, uint32_t *row) {
    size_t total = 0;
    for (int64_t i = fpg_ceil_div(k_count, FPG_K_BLOCK) - 1; i >= 0; i--) {
        const fpg_k_block *block = &k_blocks[i];
        size_t end = block->steps_before;
        for (size_t s = 0; s < block->segment_count; s++) {
            end += block->segments[s].steps;
        }
        end *= FPG_K_STEP;
        total = total ? total : end;
        const int64_t stop = (i + 1) * FPG_K_BLOCK;
        if (stop <= k_count && end == (size_t)stop) { // everything earlier is in place already
            break;
        }
        for (size_t s = block->segment_count; s-- > 0;) {
            const fpg_segment segment = block->segments[s];
            const size_t start = end - (size_t)segment.steps * FPG_K_STEP;
            const size_t first = start + segment.first % FPG_K_STEP;
            memmove(row + first, row + i * FPG_K_BLOCK + segment.first,
                    segment.count * sizeof *row);
            memset(row + first + segment.count, 0, (end - first - segment.count) * sizeof *row);
            memset(row + start, 0, (first - start) * sizeof *row);
            end = start;
        }
    }
    return total;
}

static float float_at(const uint32_t *word) {
    float value = 0;
    memcpy(&value, word, sizeof value);
    return value;
}

// Adds in eight independent chains, which the compiler can put in vectors.
static float sum_of(const uint32_t *values, size_t count) {
    float sums[8] = {0};
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        for (size_t j = 0; j < 8; j++) {
            sums[j] += float_at(&values[i + j]);
        }
    }
    float sum = sums[0] + sums[4] + (sums[2] + sums[6]) + (sums[1] + sums[5] + (sums[3] + sums[7]));
    for (; i < count; i++) {
        sum += float_at(&values[i]);
    }
    return sum;
}

// With floats, a segment is all that a k-block has of one of B's blocks.
static void sum_floats(const fpg_k_block *k_block, int64_t k_count, const uint32_t *row,
                       float *sums) {
    for (int64_t k = 0; k < k_count; k += FPG_K_BLOCK, k_block++) {
        for (size_t s = 0; s < k_block->segment_count; s++) {
            *sums++ = sum_of(row + k + k_block->segments[s].first, k_block->segments[s].count);
        }
    }
}

// Turns a row of decoded floats into operands, in place. Returns whether the row is safe.
static bool stage_floats(const fpg_activations *to, int64_t k_count, size_t index) {
    const fpg_cpu_gemm_config *config = to->config;
    uint32_t *row = to->words + index * to->stride;
    if (config->has_offsets) {
        sum_floats(to->k_blocks, k_count, row, to->row_sums + index * to->row_sum_stride);
    }
    const bool is_safe = is_in_safe_range(config, row, (size_t)k_count);
    const float unit = config->unit;
    for (int64_t k = 0; unit != 1 && k < k_count; k++) {
        const float value = float_at(&row[k]) * unit;
        memcpy(&row[k], &value, sizeof value);
    }
    const size_t count = spread_floats(to->k_blocks, k_count, row);
    memset(row + count, 0, count % FPG_DOT_STEP * sizeof *row); // padding for gemm_dot.inc
    for (size_t i = 0; config->mac == FPG_MAC_BF16 && i < count / 2; i++) {
        row[i] = row[2 * i] >> 16 | (row[2 * i + 1] & 0xFFFF0000u);
    }
    return is_safe;
}

// Reads the 8 int8 values from `k` on, with zeros for those outside [first, end).
FPG_INLINE uint64_t read_step(const uint8_t *bytes, int k, int first, int end) {
    uint64_t step = 0;
    if (k >= first && k + FPG_K_STEP <= end) {
        memcpy(&step, bytes + k, sizeof step);
        return step;
    }
    for (int i = k > first ? k : first; i < end && i < k + FPG_K_STEP; i++) {
        step |= (uint64_t)bytes[i] << 8 * (i - k);
    }
    return step;
}

// A delta swap: exchanges the bits under `mask` with those `distance` bits higher.
FPG_INLINE uint64_t swap_bits(uint64_t word, uint64_t mask, int distance) {
    const uint64_t changed = (word ^ word >> distance) & mask;
    return word ^ changed ^ changed << distance;
}

FPG_INLINE void write_step(fpg_mac mac, uint64_t step, uint32_t *words) {
    // Reorders the bytes to 0 2 4 6 1 3 5 7, as the integer MACs take them.
    step = swap_bits(swap_bits(step, 0x0000FF000000FF00u, 8), 0x00000000FFFF0000u, 16);
    if (mac == FPG_MAC_INT8) {
        memcpy(words, &step, sizeof step);
        return;
    }
    int8_t narrow[FPG_K_STEP];
    int16_t wide[FPG_K_STEP];
    memcpy(narrow, &step, sizeof step);
    for (size_t i = 0; i < FPG_K_STEP; i++) {
        wide[i] = (int16_t)narrow[i];
    }
    memcpy(words, wide, sizeof wide);
}

// B's operands are the weights minus config->bias, so the accumulator must start at bias x the
// sum of A's values. `pairs` holds that sum in four 16-bit pieces, for values 0 and 1 of every
// step, 2 and 3, and so on, with 128 added to each value. A pair of int16 accumulators takes the
// first half of each step in its low word, and the second half in its high word.
FPG_INLINE uint32_t initial_accumulator(const fpg_cpu_gemm_config *config, uint64_t pairs,
                                        int steps) {
    const uint64_t half_sums = pairs + (pairs >> 16);
    const int32_t low = ((uint16_t)half_sums - 4 * 128 * steps) * config->bias;
    const int32_t high = ((uint16_t)(half_sums >> 32) - 4 * 128 * steps) * config->bias;
    return config->has_int16_accumulators ? (uint16_t)low | (uint32_t)high << 16
                                          : (uint32_t)(low + high);
}

// The sum of a segment's values, from the same `pairs`.
FPG_INLINE int32_t sum_of_pairs(uint64_t pairs, int steps) {
    const uint64_t halves = (pairs & 0x0000FFFF0000FFFFu) + (pairs >> 16 & 0x0000FFFF0000FFFFu);
    return (int32_t)(uint32_t)(halves + (halves >> 32)) - FPG_K_STEP * 128 * steps;
}

// Stages one segment of an int8 row, and adds its values to `row_sum` unless that is NULL. Returns
// whether scale x unit is exact in f32.
FPG_INLINE bool stage_segment(const fpg_cpu_gemm_config *config, fpg_mac mac, fpg_segment segment,
                              const uint8_t *bytes, float scale, uint32_t *words,
                              fpg_segment_scale *to, float *row_sum) {
    uint64_t pairs = 0;
    uint64_t any = 0;
    for (int i = 0; i < segment.steps; i++, words += fpg_macs_per_step(mac)) {
        const uint64_t step = read_step(bytes, (segment.step + i) * FPG_K_STEP, segment.first,
                                        segment.first + segment.count);
        const uint64_t raised = step ^ 0x8080808080808080u;
        pairs += (raised & 0x00FF00FF00FF00FFu) + (raised >> 8 & 0x00FF00FF00FF00FFu);
        any |= step;
        write_step(mac, step, words);
    }
    if (row_sum) {
        *row_sum += (float)((double)scale * config->a_unit * sum_of_pairs(pairs, segment.steps));
    }
    // A block of zeros gets a scale of 0, since its own tiny scale times the unit would underflow.
    const double product = (double)scale * (any ? config->unit : 0);
    *to = (fpg_segment_scale){initial_accumulator(config, pairs, segment.steps), (float)product};
    return to->scale == product && fabs(product) <= FLT_MAX;
}

// Stages one int8 row, and returns whether it is safe. `left` counts down A's current scale block.
FPG_INLINE bool stage_integers(const fpg_cpu *cpu, const fpg_gemm_call *call, const fpg_view *a,
                               int64_t row, const fpg_activations *to, size_t index, fpg_mac mac) {
    const uint32_t block = to->config->a_block;
    const fpg_k_block *k_block = to->k_blocks;
    uint32_t *words = to->words + index * to->stride;
    fpg_segment_scale *scales = to->scales + index;
    float *sums = to->config->has_offsets ? to->row_sums + index * to->row_sum_stride : NULL;
    if (sums) {
        memset(sums, 0, to->row_sum_stride * sizeof *sums);
    }
    bool is_safe = true;
    for (int64_t start = 0; start < call->params.k; start += FPG_ROW_CHUNK) {
        const fpg_row_chunk chunk = {0, row, start,
                                     fpg_smaller(FPG_ROW_CHUNK, call->params.k - start)};
        alignas(64) uint32_t factors[FPG_ROW_CHUNK_PADDED];
        const uint32_t *factor = factors;
        factors[0] = 0x3F800000u;
        size_t left = block ? fpg_load_factors(cpu->isa->kernels, call->formats.a, &a->quant.blocks,
                                               NULL, &chunk, factors)
                                  .first
                            : SIZE_MAX;
        for (int64_t k = start; k < start + chunk.count; k += FPG_K_BLOCK, k_block++) {
            for (size_t s = 0; s < k_block->segment_count; s++) {
                const fpg_segment segment = k_block->segments[s];
                is_safe &= stage_segment(
                    to->config, mac, segment, fpg_row_address(a, 0, row) + k, float_at(factor),
                    words, scales, sums ? sums + k_block->scales_before + segment.block : NULL);
                scales += to->scale_stride;
                words += segment.steps * fpg_macs_per_step(mac);
                left -= segment.count;
                factor += left == 0;
                left = left ? left : block;
            }
        }
    }
    return is_safe;
}

void fpg_stage_activations(const fpg_cpu *cpu, const fpg_gemm_call *call, fpg_origin origin,
                           int64_t rows, const fpg_activations *to, int64_t first) {
    const fpg_format *format = call->formats.a;
    const fpg_view a = fpg_view_from(call->params.a, format, origin);
    const fpg_mac mac = to->config->mac;
    if (!fpg_is_integer_mac(mac)) {
        fpg_decode_matrix(cpu, a, fpg_as_decoded(format, !a.transposed), rows, call->params.k,
                          (float *)to->words + (size_t)first * to->stride, (int64_t)to->stride);
    }
    for (int64_t row = 0; row < rows; row++) {
        const size_t index = (size_t)(first + row);
        const bool is_safe =
            mac == FPG_MAC_INT8    ? stage_integers(cpu, call, &a, row, to, index, FPG_MAC_INT8)
            : mac == FPG_MAC_INT16 ? stage_integers(cpu, call, &a, row, to, index, FPG_MAC_INT16)
                                   : stage_floats(to, call->params.k, index);
        to->is_unsafe[index] = !is_safe;
    }
}
