// Adds the offsets of prepacked weights to a warp's accumulators, on tensor cores:
//
//     acc[n][m] += sum over the groups of K:  offset[n][group] x (sum of A[m] in that group)
//
// A round takes two parts of a k-block, each within one group. MMAs against ones give each part's
// sum in f32. One tf32 MMA of K = 4 then multiplies the offsets by both terms of both sums, in
// place of eight FMAs in each lane:
//
//     lane % 4, which is K     0              1             2              3
//     first operand            offset 0       offset 0      offset 1       offset 1
//     second operand           sum 0, high    sum 0, low    sum 1, high    sum 1, low
//
// An offset that tf32 cannot hold has two `offset_terms`, and each takes an MMA. A result that is
// not finite is computed again (gemm/recompute.cuh).
//
// `Gemm` is a `Layout` (weight_only/fragment.cuh). Its accumulators have each weight times
// 2^fast_exponent, or with FIXUPS times 2^b_exponent x promotion_unscale.
#pragma once

#include "fpgen/kernels/weight_only/fragment.cuh"

template <class Gemm, bool FIXUPS>
FPG_DEVICE float fpg_in_accumulator_units(float weight) {
    constexpr int exponent = FIXUPS ? Gemm::b_exponent : Gemm::fast_exponent;
    return fpg_shifted<exponent>(weight * Gemm::promotion_unscale);
}

// A lane's offsets of one fragment.
template <class Gemm, bool FIXUPS>
class fpg_weight_offsets {
    using mma_type = typename Gemm::mma_type;
    static constexpr uint32_t tf32_bits = 0xFFFFE000u;

public:
    static constexpr int rounds = FPG_OFFSET_ROUNDS(Gemm::offset_groups);
    using sums = fpg_vec<32, rounds>; // a lane's terms of them, for a set of 8 rows

private:
    uint32_t terms_[rounds][Gemm::offset_terms][2] = {};

    static FPG_DEVICE uint32_t term_of(float value, bool is_low) {
        const float high = fpg_float_of(fpg_bits_of(value) & (is_low ? tf32_bits : 0));
        return fpg_bits_of(value - high) & tf32_bits;
    }

    // Ones in the columns of an MMA whose results go to the lanes of `part`, and otherwise zeros.
    static FPG_DEVICE uint32_t ones_for(uint32_t part) {
        return fpg_thread_idx() % 32 / 16 == part ? mma_type::ones : 0;
    }

public:
    // `rows` are the two halves of a k-block of 8 rows, as ldmatrix loads them. As a first operand
    // they are 16 rows, so a lane adds two results.
    static FPG_DEVICE sums sums_of(const uint32_t (&rows)[2][4]) {
        float results[rounds][4] = {};
        FPG_UNROLL
        for (uint32_t half = 0; half < 2; half++) {
            mma_type::multiply(results[half % rounds], rows[half], ones_for(rounds == 1 ? half : 0),
                               ones_for(rounds == 1 ? half : 1));
        }
        sums terms;
        FPG_UNROLL
        for (int round = 0; round < rounds; round++) {
            const float sum = results[round][0] + results[round][2];
            terms.regs[round] =
                term_of(fpg_in_accumulator_units<Gemm, FIXUPS>(sum), fpg_thread_idx() % 2);
        }
        return terms;
    }

    // A tiny offset becomes NaN, so that its column is computed again.
    FPG_DEVICE void load(const uint8_t *block, uint32_t fragment) {
        using stored = fpg_stored_offsets<Gemm>;
        const uint32_t column = 16 * fragment + fpg_thread_idx() % 32 / 4;
        FPG_UNROLL
        for (int i = 0; i < 2 * rounds; i++) {
            const uint32_t part = i / 2 * 2 + fpg_thread_idx() % 4 / 2;
            const uint32_t group = part * Gemm::offset_groups / (2 * rounds);
            float offset = stored::template load<FIXUPS>(block, column, group, i % 2);
            offset = FIXUPS && stored::is_tiny(offset) ? fpg_float_of(0x7FC00000u) : offset;
            FPG_UNROLL
            for (int term = 0; term < Gemm::offset_terms; term++) {
                terms_[i / 2][term][i % 2] =
                    Gemm::offset_terms == 1 ? fpg_bits_of(offset) : term_of(offset, term);
            }
        }
    }

    FPG_DEVICE void add(float (&acc)[4], const sums &of_rows) const {
        FPG_UNROLL
        for (int i = 0; i < rounds * Gemm::offset_terms; i++) {
            const uint32_t *halves = terms_[i % rounds][i / rounds];
            fpg_mma_short_tf32(acc, halves[0], halves[1], of_rows.regs[i % rounds]);
        }
    }
};

// The `Values` of gemm/recompute.cuh for the weight-only kernels.
template <class Gemm, bool FIXUPS>
struct fpg_prepacked_values {
    static constexpr bool is_needed = Gemm::offset_terms > 0;

    static FPG_DEVICE float a(const fpg_gemm_params &params, int64_t batch, uint32_t row,
                              uint32_t k) {
        fpg_vec<16, 1> word;
        word.load_aligned(fpg_row_address(&params.a, batch, row) + 2 * (size_t)k);
        return Gemm::mma_type::widen(word.regs[0]);
    }

    // This undoes fpg_pair_row and fpg_pair_column.
    static FPG_DEVICE float b(const fpg_gemm_params &params, int64_t batch, uint32_t column,
                              uint32_t k) {
        using B = typename Gemm::b;
        const uint8_t *block = fpg_row_address(&params.b, batch, column / FPG_WEIGHT_BLOCK) +
                               (size_t)(k / Gemm::block_k) * Gemm::block_bytes;
        const uint32_t in_block = column % FPG_WEIGHT_BLOCK;
        const uint32_t reg = k % Gemm::block_k / 8 * 2 + column / 8 % 2;
        fpg_weight_fragment<Gemm> stored;
        stored.load_words(block, in_block / 16, column % 8 * 4 + k / 2 % 4);
        const float element = fpg_shifted<-Gemm::b_exponent>(
            fpg_float_of(fpg_exact_bits<B>(stored.get(reg, k % 2) << B::codec().padding_below)));
        const auto qparams = fpg_prepacked_qparams<Gemm>(block, in_block, reg);
        return fpg_in_accumulator_units<Gemm, FIXUPS>(
            fpg_float_of(qparams.dequantised(fpg_bits_of(element))));
    }
};
