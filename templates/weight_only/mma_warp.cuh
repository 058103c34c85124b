// One warp's arithmetic in weight_only/mma_gemm.cuh: tile_m rows of A times one N panel of B.
//
// mma.sync's tile is 16 x 8, and M is the short side here. So each instruction computes a tile of
// D's transpose, from a fragment's 16 columns (its first operand) and a set of 8 rows. The warp
// decodes a few fragments, and multiplies them by one set after another.
//
//                        set 0    set 1    ...      A lane's four accumulators of one tile:
//     fragment 0       [ 16 x 8 ][ 16 x 8 ]
//     ...                                           column lane / 4        0   1
//     fragment 3       [ 16 x 8 ][ 16 x 8 ]         8 columns further      2   3
//                                                   row 2 (lane % 4) +     0   1
#pragma once

#include "fpgen/kernels/weight_only/decoder.cuh"
#include "fpgen/kernels/weight_only/mma_pipeline.cuh"
#include "fpgen/kernels/weight_only/offsets.cuh"

template <class Gemm, bool FIXUPS>
class fpg_weight_only_warp {
    using stage = fpg_weight_stage<Gemm>;
    using decoder = fpg_weight_decoder<Gemm, FIXUPS>;
    using fragment = fpg_weight_fragment<Gemm>;
    using partial_sum = fpg_partial_sum<typename Gemm::mma_type>;
    struct decoded {
        fpg_weight_registers terms[Gemm::terms];
        float scales[decoder::scale_groups ? decoder::scale_groups : 1][2] = {{1, 1}};
    };
    using set_rows = uint32_t[2][4]; // two registers for each of the four steps

    static constexpr int sets = Gemm::tile_m / 8;
    static constexpr int a_groups = Gemm::a_scale_groups;
    static constexpr int b_groups = decoder::scale_groups;
    // The parts of a k-block that have partial sums of their own. 8-bit types always have one,
    // since FP8 accumulators keep few bits and integer ones could overflow.
    static constexpr int scaled_groups = a_groups > b_groups ? a_groups : b_groups;
    static constexpr int groups = scaled_groups ? scaled_groups : Gemm::mma_type::bits == 8;

    // The fragments that are decoded at a time. More would save loads of A, but take registers.
    static constexpr bool has_many_groups =
        groups >= (Gemm::width < 8 && Gemm::offset_terms == 0 ? 4 : 2);
    // ptxas would load all of the narrowest weights early, and spill where two blocks share an SM.
    static constexpr bool is_crowded = Gemm::terms > 1 || (sets > 4 && has_many_groups) ||
                                       (sets == 2 && Gemm::width < 3);
    static constexpr int at_once = is_crowded ? 1 : sets > 1 ? 2 : FPG_BLOCK_FRAGMENTS;

    // The sets that a branch skips together if they lie past M. The branches also keep ptxas from
    // loading so far ahead, or starting so many partial sums, that it spills.
    static constexpr int branch_sets = groups == 0 && Gemm::terms == 1 ? 4
                                       : sets > 2 && a_groups == 0     ? 2
                                                                       : 1;
    static constexpr bool branches = sets > branch_sets;

    decoder decoder_;
    // What this lane reads in the first stage. ldmatrix takes half of a k-block at a time.
    const uint8_t *weights_ = stage::weights(0);
    const uint8_t *rows_[2] = {stage::chunk(fpg_thread_idx() % 8, fpg_thread_idx() % 32 / 8),
                               stage::chunk(fpg_thread_idx() % 8, fpg_thread_idx() % 32 / 8 + 4)};
    const uint8_t *scales_ = stage::scale(fpg_thread_idx() % 4 * 2);
    float acc_[sets][FPG_BLOCK_FRAGMENTS][4] = {};

    template <class Sum>
    static FPG_DEVICE void multiply_step(Sum (&sums)[4], const decoded &weights,
                                         const set_rows &rows, int step) {
        FPG_UNROLL
        for (int term = 0; term < Gemm::terms; term++) {
            Gemm::mma_type::multiply(sums, weights.terms[term].steps[step],
                                     rows[step / 2][step % 2 * 2],
                                     rows[step / 2][step % 2 * 2 + 1]);
        }
    }

    // acc + sum x (B's scale) x (A's scale). Unless it needs fix-ups, B's scale is moderate, so
    // only the last product can leave the range of f32.
    static FPG_DEVICE float promoted(float acc, float sum, float b_scale, float a_scale) {
        constexpr float unscale = Gemm::promotion_unscale;
        if constexpr (a_groups == 0) {
            return b_groups ? fpg_fma(sum * unscale, b_scale, acc) : acc + sum;
        } else if constexpr (FIXUPS) {
            return acc + (float)((double)(sum * unscale) * b_scale * a_scale);
        } else {
            return fpg_fma(sum * (b_scale * unscale), a_scale, acc);
        }
    }

    static FPG_DEVICE void multiply_group(float (&acc)[4], const decoded &weights,
                                          const set_rows &rows, const fpg_vec<32, 2> &a_scales,
                                          int group) {
        constexpr auto zero = partial_sum::zero;
        typename partial_sum::type sums[4] = {zero, zero, zero, zero};
        FPG_UNROLL
        for (int step = group * 4 / groups; step < (group + 1) * 4 / groups; step++) {
            multiply_step(sums, weights, rows, step);
        }
        FPG_UNROLL
        for (int i = 0; i < 4; i++) {
            acc[i] = promoted(acc[i], partial_sum::value_of(sums[i]),
                              weights.scales[group * b_groups / groups][i / 2],
                              fpg_float_of(a_scales.regs[i % 2]));
        }
    }

    FPG_DEVICE void load_set(uint32_t from, int set, set_rows &rows) const {
        FPG_UNROLL
        for (uint32_t half = 0; half < 2; half++) {
            fpg_ldmatrix<false>(rows[half], stage::in(from, rows_[half]) +
                                                (ptrdiff_t)(8 * set * FPG_K_BLOCK_BYTES));
        }
    }

    // Multiplies one set of rows by the fragments from `first` on.
    FPG_DEVICE void multiply_set(uint32_t from, int set, const decoded (&weights)[at_once],
                                 int first) {
        set_rows rows;
        load_set(from, set, rows);
        FPG_UNROLL
        for (int part = 0; part < (groups ? groups : 4); part++) {
            fpg_vec<32, 2> a_scales;
            if constexpr (a_groups > 0) {
                a_scales.load_aligned(
                    stage::in(from, scales_) +
                    4 * (ptrdiff_t)(part * a_groups / groups * Gemm::tile_m + 8 * set));
            }
            FPG_UNROLL
            for (int i = 0; i < at_once; i++) {
                if constexpr (groups > 0) {
                    multiply_group(acc_[set][first + i], weights[i], rows, a_scales, part);
                } else {
                    multiply_step(acc_[set][first + i], weights[i], rows, part);
                }
            }
        }
    }

    FPG_DEVICE void decode(uint32_t from, int index, decoded &weights) const {
        fragment stored;
        stored.load(weights_ + from, index);
        decoder_.decode(stored, weights.terms);
        FPG_UNROLL
        for (int i = 0; branches && i < FPG_FRAGMENT_REGISTERS; i++) {
            fpg_keep_in_register(weights.terms[0][i]); // or each branch would decode it again
        }
        FPG_UNROLL
        for (int i = 0; i < 2 * b_groups; i++) {
            weights.scales[i / 2][i % 2] = decoder::scale(stored, i / 2, i % 2);
        }
    }

    FPG_DEVICE void add_offsets(uint32_t from, int rows_present) {
        using offsets = fpg_weight_offsets<Gemm, FIXUPS>;
        offsets fragments[FPG_BLOCK_FRAGMENTS];
        FPG_UNROLL
        for (int i = 0; i < FPG_BLOCK_FRAGMENTS; i++) {
            fragments[i].load(weights_ + from, i);
        }
        FPG_UNROLL
        for (int set = 0; set < sets; set++) {
            if (set < 2 || 8 * (set & ~1) < rows_present) {
                set_rows rows;
                load_set(from, set, rows);
                const auto sums = offsets::sums_of(rows);
                FPG_UNROLL
                for (int i = 0; i < FPG_BLOCK_FRAGMENTS; i++) {
                    fragments[i].add(acc_[set][i], sums);
                }
            }
        }
    }

    // This recurses because NVRTC 12 will not unroll so long a loop, and `acc_` would then move to
    // local memory.
    template <int FIRST = 0>
    FPG_DEVICE void multiply_fragments(uint32_t from, int rows) {
        decoded weights[at_once];
        FPG_UNROLL
        for (int i = 0; i < at_once; i++) {
            decode(from, FIRST + i, weights[i]);
        }
        FPG_UNROLL
        for (int set = 0; set < sets; set += branch_sets) {
            if (!branches || 8 * set < rows) {
                FPG_UNROLL
                for (int i = 0; i < (branches ? branch_sets : sets); i++) {
                    multiply_set(from, set + i, weights, FIRST);
                }
            }
        }
        if constexpr (FIRST + at_once < FPG_BLOCK_FRAGMENTS) {
            multiply_fragments<FIRST + at_once>(from, rows);
        }
    }

public:
    FPG_DEVICE explicit fpg_weight_only_warp(int scale_exponent) : decoder_(scale_exponent) {}

    // Multiplies the k-block in the stage that starts `from` bytes after the first. Only the first
    // `rows` rows need results.
    FPG_DEVICE void multiply(uint32_t from, int rows) {
        if constexpr (Gemm::offset_terms > 0) {
            add_offsets(from, rows);
        }
        multiply_fragments(from, rows);
    }

    // Writes ROWS rows of the results, from `first_row` on, as rows of FPG_PARTIAL_PITCH floats.
    // Indexing `acc_` with a variable would move it to local memory, so the unrolled loop compares.
    template <int ROWS>
    FPG_DEVICE void store(uint8_t *to, uint32_t first_row) const {
        auto *floats = reinterpret_cast<fpg_aligned_array<uint32_t, 1> *>(to);
        const uint32_t lane = fpg_thread_idx() % 32;
        FPG_UNROLL
        for (uint32_t set = 0; set < sets; set++) {
            FPG_UNROLL
            for (uint32_t i = 0; 8 * set / ROWS * ROWS == first_row && i < 16; i++) {
                const uint32_t row = 8 * set % ROWS + lane % 4 * 2 + i % 2;
                const uint32_t column = i / 2 * 8 + lane / 4;
                floats[row * FPG_PARTIAL_PITCH + column] = {{fpg_bits_of(acc_[set][i / 4][i % 4])}};
            }
        }
    }
};
