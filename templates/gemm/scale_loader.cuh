// Moves the block scales of one operand of gemm/mma_gemm.cuh to the lanes that promote with them.
//
// One thread for each row of A, or column of B, loads its scales a k-block ahead, and stores them
// in shared memory as floats. A k-block has one scale for each promotion. The scales of a warp's
// tile are ordered by the lanes that need them, so that a lane reads its own as one vector:
//
//     A, 64 rows       [ 0 8 16 ... 56 ][ 1 9 17 ... 57 ] ...      lanes 0 to 3, 4 to 7, ...
//     B, 32 columns    [ 0 1 8 9 16 17 24 25 ][ 2 3 10 11 ... ]    lanes 0, 4, 8, ...; 1, 5, 9, ...
//
// There are two buffers, so the barrier that a stage needs anyway also guards the scales.
//
// If the operand `folds_exponents`, each scale is split as gemm/scale_exponent.cuh explains. The
// powers of two follow the buffers, in bf16 and with the operand's own major dimension. They need
// only one buffer, since the decoding that reads them ends with a barrier. Zero points that it
// subtracts lie behind them in the same way. Offsets have two buffers, laid out like the scales'.
#pragma once

#include "fpgen/kernels/gemm/operand_scales.cuh"
#include "fpgen/kernels/gemm/scale_exponent.cuh"
#include "fpgen/kernels/ptx/lop3.cuh"

// MN and WARP_MN are the sides of the block's and the warp's tile, along M for A and N for B.
template <class Gemm, class Operand, class Scales, int MN, int WARP_MN, bool IS_A>
class fpg_scale_loader {
public:
    static constexpr bool is_used = Scales::place == FPG_AT_PROMOTION;
    static constexpr int per_lane = IS_A ? WARP_MN / 8 : WARP_MN / 4;
    struct lane_scales {
        fpg_vec<32, per_lane> scales, offsets;
    };

private:
    static constexpr int promotions = is_used ? Gemm::tile_k / Gemm::promotion_k : 1;
    static constexpr int bits = fpg_bits<typename Scales::blocks::Scale>;
    static constexpr bool has_offsets = Operand::subtracts_zero_points || Operand::adds_offsets;
    static constexpr int buffers = Operand::adds_offsets ? 4 : 2;

    // Each lane reads another cache line, so one load for a whole k-block saves much of L1's time.
    static constexpr bool may_pack = !has_offsets && promotions > 1 &&
                                     Scales::block_k == Gemm::promotion_k &&promotions *bits <= 32;
    using packed = fpg_vec<bits, may_pack ? promotions : 1>;

    const uint8_t *first_ = nullptr;  // this thread's scale at K = 0
    uint32_t words_[promotions] = {}; // the next k-block's, still encoded
    uint32_t offset_words_[promotions] = {};
    bool is_packed_ = false; // the scales are all in words_[0]
    uint8_t *shared_;

    // The first threads load A's scales, and the last ones B's.
    static FPG_DEVICE uint32_t own_mn() {
        return IS_A ? fpg_thread_idx() : Gemm::threads - 1 - fpg_thread_idx();
    }

    static FPG_DEVICE uint32_t slot_of(uint32_t mn) {
        const uint32_t in_warp = mn % WARP_MN;
        return mn - in_warp +
               (IS_A ? mn % 8 * per_lane + in_warp / 8
                     : mn % 8 / 2 * per_lane + in_warp / 8 * 2 + mn % 2);
    }

    FPG_DEVICE uint8_t *address(uint32_t buffer, uint32_t promotion, uint32_t slot) const {
        return shared_ + 4 * (size_t)((buffer * promotions + promotion) * MN + slot);
    }

    // Plane 0 has any powers of two, and the next any zero points.
    FPG_DEVICE uint8_t *half_address(uint32_t plane, uint32_t promotion, uint32_t mn) const {
        const uint32_t index =
            Operand::is_k_major ? mn * promotions + promotion : promotion * MN + mn;
        return address(buffers, 0, 0) + 2 * (size_t)(plane * promotions * MN + index);
    }

    // Those of eight elements of the k-block that are neighbours in memory.
    FPG_DEVICE fpg_vec<16, 8> halves(uint32_t plane, uint32_t mn, uint32_t k) const {
        fpg_vec<16, Operand::is_k_major ? 1 : 8> loaded;
        loaded.load_aligned(half_address(plane, k / Gemm::promotion_k, mn));
        if constexpr (Operand::is_k_major) {
            const uint32_t pair = fpg_splat_half<0>(loaded.regs[0]);
            return {{pair, pair, pair, pair}};
        } else {
            return loaded;
        }
    }

    // What decoding adds to the elements, in 16 bits or in two bytes.
    static FPG_DEVICE uint32_t addend_for(float zero_point, float power) {
        const float addend = fpg_shifted<Operand::exponent>(-zero_point) * power;
        if constexpr (Gemm::mma_type::bits == 16) {
            return Gemm::mma_type::pack(fpg_bits_of(addend), 0);
        } else {
            return ((uint32_t)(int)addend & 0xFF) * 0x101;
        }
    }

    FPG_DEVICE void publish_offset(uint32_t buffer, uint32_t i, float scale) const {
        const float offset =
            fpg_float_of(fpg_exact_bits<typename Scales::format::offset>(offset_words_[i]));
        if constexpr (Operand::subtracts_zero_points) {
            const float power =
                Operand::folds_exponents ? fpg_float_of(fpg_split_scale(scale).power) : 1;
            fpg_vec<16, 1>{{addend_for(offset, power)}}.store_aligned(
                half_address(Operand::folds_exponents, i, own_mn()));
        } else {
            const float added = Scales::qparams::is_zero_point ? -offset * scale : offset;
            fpg_vec<32, 1>{{fpg_bits_of(added)}}.store_aligned(
                address(2 + buffer, i, slot_of(own_mn())));
        }
    }

public:
    static constexpr int shared_bytes =
        is_used
            ? promotions * MN *
                  (4 * buffers + 2 * (Operand::folds_exponents + Operand::subtracts_zero_points))
            : 0;

    FPG_DEVICE fpg_scale_loader(const fpg_view &view, int64_t batch, int64_t mn, int64_t mn_end,
                                uint8_t *shared)
        : shared_(shared) {
        if constexpr (is_used) {
            first_ = Scales::address(view, batch, fpg_smaller(mn + own_mn(), mn_end - 1), 0);
        }
    }

    // Starts to load the scales of the k-block at `k`. Past `last_k` the elements are zero, and
    // any scale serves.
    FPG_DEVICE void fetch(const fpg_view &view, uint32_t k, uint32_t last_k) {
        if constexpr (may_pack) {
            const uint8_t *from = first_ + Scales::offset_at(view, k);
            is_packed_ = Scales::offset_at(view, Gemm::promotion_k) == bits / 8 &&
                         k + Gemm::tile_k - Gemm::promotion_k <= last_k && packed::is_aligned(from);
            if (is_packed_ && own_mn() < MN) {
                packed all;
                all.load_aligned(from);
                words_[0] = all.regs[0];
                return;
            }
        }
        FPG_UNROLL
        for (uint32_t i = 0; is_used && own_mn() < MN && i < promotions; i++) {
            const uint32_t clamped = fpg_min(k + i * Gemm::promotion_k, last_k);
            const uint8_t *entry = first_ + Scales::offset_at(view, clamped);
            words_[i] = Scales::blocks::word_at(entry);
            offset_words_[i] = has_offsets ? Scales::blocks::word_at(entry + bits / 8) : 0;
        }
    }

    // Decodes the scales that were fetched last into a buffer.
    FPG_DEVICE void publish(uint32_t buffer) const {
        FPG_UNROLL
        for (uint32_t i = 0; is_used && own_mn() < MN && i < promotions; i++) {
            const uint32_t word =
                may_pack && is_packed_ ? (uint32_t)packed{{words_[0]}}.get((int)i) : words_[i];
            float scale = fpg_float_of(fpg_exact_bits<typename Scales::blocks::Scale>(word));
            if constexpr (has_offsets) {
                publish_offset(buffer, i, scale);
            }
            if constexpr (Operand::folds_exponents) {
                const fpg_split_scale split(scale);
                fpg_vec<16, 1>{{split.power >> 16}}.store_aligned(half_address(0, i, own_mn()));
                scale = split.rest;
            }
            fpg_vec<32, 1>{{fpg_bits_of(scale)}}.store_aligned(
                address(buffer, i, slot_of(own_mn())));
        }
    }

    // The powers of two, in bf16, of eight elements of the k-block that are neighbours in memory.
    FPG_DEVICE fpg_vec<16, 8> powers(uint32_t mn, uint32_t k) const {
        return Operand::folds_exponents ? halves(0, mn, k) : fpg_vec<16, 8>();
    }

    // Their zero points, negated and times those powers, in the MMA type.
    FPG_DEVICE fpg_vec<16, 8> addends(uint32_t mn, uint32_t k) const {
        return halves(Operand::folds_exponents, mn, k);
    }

    // The scales and offsets of this lane's rows or columns, in the warp's tile that starts at
    // `mn`.
    FPG_DEVICE lane_scales load(uint32_t buffer, uint32_t promotion, uint32_t mn) const {
        lane_scales loaded;
        if constexpr (is_used) {
            const uint32_t lane = fpg_thread_idx() % 32;
            const uint32_t slot = mn + (IS_A ? lane / 4 : lane % 4) * per_lane;
            loaded.scales.load_aligned(address(buffer, promotion, slot));
            if constexpr (Operand::adds_offsets) {
                loaded.offsets.load_aligned(address(2 + buffer, promotion, slot));
            }
        }
        return loaded;
    }
};
