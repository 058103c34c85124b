// From f32 sums to D, for the generated GEMM and after cuBLASLt alike.
//
// A `Product` is a type, as product.cuh.in writes it: the formats and transpositions of the terms,
// and two `unscale` factors that undo the powers of two that the operands took on in their carrier.
#pragma once

#include "sweep.cuh"

using fpg_sums = fpg_group<32, FPG_GROUP>;

template <class Format, bool TRANSPOSED>
FPG_DEVICE void fpg_add_term(float (&values)[FPG_GROUP], float factor, const fpg_view &view,
                             const fpg_place &at) {
    const auto term = fpg_read<Format, FPG_GROUP, TRANSPOSED>(view, at);
    FPG_UNROLL
    for (int i = 0; i < FPG_GROUP; i++) {
        values[i] += factor * fpg_float_of(fpg_exact_bits<Format>((uint32_t)term.get(i)));
    }
}

template <class Product>
FPG_DEVICE void fpg_finish(const fpg_gemm_job &job, const fpg_place &at, const fpg_sums &sums) {
    using D = typename Product::d;
    const float alpha = fpg_scalar_value(&job.alpha);
    float values[FPG_GROUP];
    FPG_UNROLL
    for (int i = 0; i < FPG_GROUP; i++) {
        values[i] =
            fpg_float_of(sums.parts[i]) * Product::unscale_first * Product::unscale_second * alpha;
    }
    if constexpr (Product::has_c) {
        const float beta = fpg_scalar_value(&job.beta);
        if (beta != 0) {
            fpg_add_term<typename Product::c, Product::c_transposed>(values, beta, job.c, at);
        }
    }
    if constexpr (Product::has_bias) {
        fpg_add_term<typename Product::bias, Product::bias_transposed>(values, 1, job.bias, at);
    }
    fpg_sums results;
    FPG_UNROLL
    for (int i = 0; i < FPG_GROUP; i++) {
        results.put(i, fpg_bits_of(values[i]));
    }
    fpg_convert_group<fpg_float, D, FPG_GROUP>(results, job.draws, at)
        .store(fpg_address<D>(job.d, at), at.count);
}

// The epilogue alone. Here the job's A holds the sums, which are all zero if K is.
template <class Product>
FPG_DEVICE void fpg_epilogue_kernel(const fpg_gemm_job &job) {
    fpg_sweep<FPG_GROUP, false>(job.shape, [&](const fpg_share<FPG_GROUP> &share) {
        share.for_each_place([&](const fpg_place &at) {
            fpg_sums sums;
            if (job.depth > 0) {
                sums = fpg_read<fpg_float, FPG_GROUP, false>(job.a, at);
            }
            fpg_finish<Product>(job, at, sums);
        });
    });
}
