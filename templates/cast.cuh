// The cast kernel, for any pair of formats.
#pragma once

#include "sweep.cuh"

// Every load is issued before the first conversion waits for one. Returns false, having done
// nothing, unless the share is whole and aligned.
template <class From, class To, int COUNT>
FPG_DEVICE bool fpg_cast_whole_share(const fpg_cast_job &job, const fpg_share<COUNT> &share) {
    using source_group = fpg_group<fpg_bits<From>, COUNT>;
    using result_group = fpg_group<fpg_bits<To>, COUNT>;
    const uint8_t *from = fpg_address<From>(job.source, share.whole_place(0));
    uint8_t *to = fpg_address<To>(job.destination, share.whole_place(0));
    if (!share.is_whole() || !source_group::is_aligned(from) || !result_group::is_aligned(to)) {
        return false;
    }
    const size_t groups_apart = (uint32_t)share.pitch / COUNT;
    source_group sources[FPG_SWEEP_GROUPS];
    FPG_UNROLL
    for (int i = 0; i < FPG_SWEEP_GROUPS; i++) {
        sources[i].load_aligned(from + i * groups_apart * source_group::bytes);
    }
    FPG_UNROLL
    for (int i = 0; i < FPG_SWEEP_GROUPS; i++) {
        fpg_convert_group<From, To, COUNT>(sources[i], job.draws, share.whole_place(i))
            .store_aligned(to + i * groups_apart * result_group::bytes);
    }
    return true;
}

template <class From, class To, bool TRANSPOSED>
FPG_DEVICE void fpg_cast_kernel(const fpg_cast_job &job) {
    constexpr int count = FPG_CAST_GROUP(fpg_bits<From>, fpg_bits<To>);
    fpg_sweep<count, TRANSPOSED>(job.shape, [&](const fpg_share<count> &share) {
        if (!TRANSPOSED && fpg_cast_whole_share<From, To>(job, share)) {
            return;
        }
        share.for_each_place([&](const fpg_place &at) {
            const auto source = fpg_read<From, count, TRANSPOSED>(job.source, at);
            fpg_convert_group<From, To, count>(source, job.draws, at)
                .store(fpg_address<To>(job.destination, at), at.count);
        });
    });
}
