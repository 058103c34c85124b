// From f32 sums to D, for every GEMM kernel and after cuBLASLt alike.
//
// A `Product` is a type, as terms.cuh.in writes it: the formats and transpositions of the terms.
// Scales, the activation and amax are known only at run time, so that they need no other kernel.
#pragma once

#include "amax.cuh"
#include "finish.h"
#include "sweep.cuh"

using fpg_sums = fpg_group<32, FPG_GROUP>;

// The group of sums that starts at an element of D. Its count is 0 outside D.
template <int COUNT>
FPG_DEVICE fpg_place fpg_place_in(const fpg_shape &shape, int64_t batch, int64_t row,
                                  int64_t column) {
    const bool is_inside = row < shape.rows && column < shape.columns;
    return {batch, row, column, is_inside ? (int)fpg_smaller(COUNT, shape.columns - column) : 0};
}

FPG_DEVICE uint8_t *fpg_partial_sums(const fpg_gemm_job &job, int64_t split, fpg_place at) {
    at.batch += split * job.shape.batches;
    return fpg_address<fpg_float>(job.sums, at);
}

template <class Product>
class fpg_epilogue {
    using D = typename Product::d;

    const fpg_gemm_job &job_;
    fpg_factors factors_;
    fpg_amax amax_;

    template <class Format, bool TRANSPOSED, int COUNT>
    static FPG_DEVICE void add_term(float (&values)[COUNT], float factor, const fpg_view &view,
                                    const fpg_place &at) {
        const auto term = fpg_read<Format, COUNT, TRANSPOSED>(view, at);
        const float scale = fpg_view_scale(&view);
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const float element = fpg_float_of(fpg_exact_bits<Format>((uint32_t)term.get(i)));
            values[i] += factor * (element * scale);
        }
    }

public:
    FPG_DEVICE explicit fpg_epilogue(const fpg_gemm_job &job)
        : job_(job), factors_(fpg_sum_factors(&job)) {}

    // The three steps from sums to D's words. The second takes any number of groups at once.
    template <int COUNT>
    FPG_DEVICE void add_terms(float (&values)[COUNT], const fpg_place &at) const {
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            values[i] = values[i] * factors_.first * factors_.second;
        }
        if constexpr (Product::has_c) {
            const float beta = fpg_scalar_value(&job_.beta);
            if (beta != 0) {
                add_term<typename Product::c, Product::c_transposed>(values, beta, job_.c, at);
            }
        }
        if constexpr (Product::has_bias) {
            add_term<typename Product::bias, Product::bias_transposed>(values, 1, job_.bias, at);
        }
    }

    // `for_each` calls its argument with each value, and with whether that lies inside D.
    template <class ForEach>
    FPG_DEVICE void activate_and_scale(ForEach for_each) {
        if (job_.activation == FPG_JOB_RELU) {
            for_each([](float &value, bool) { value = fpg_relu(value); });
        } else if (job_.activation == FPG_JOB_GELU) {
            for_each([](float &value, bool) { value = fpg_gelu(value); });
        }
        if (job_.amax) {
            for_each([&](float &value, bool is_inside) { amax_.note(is_inside ? value : 0); });
        }
        if (job_.d.scale) {
            const float scale = *job_.d.scale;
            for_each([&](float &value, bool) { value = fpg_divide(value, scale); });
        }
    }

    template <int COUNT>
    FPG_DEVICE fpg_group<fpg_bits<D>, COUNT> rounded(const float (&values)[COUNT],
                                                     const fpg_place &at) const {
        fpg_group<32, COUNT> results;
        FPG_UNROLL
        for (int i = 0; i < COUNT; i++) {
            results.put(i, fpg_bits_of(values[i]));
        }
        return fpg_convert_group<fpg_float, D, COUNT>(results, job_.draws, at);
    }

    // All three, and the store.
    FPG_DEVICE void finish(const fpg_place &at, const fpg_sums &sums) {
        float values[FPG_GROUP];
        FPG_UNROLL
        for (int i = 0; i < FPG_GROUP; i++) {
            values[i] = fpg_float_of(sums.parts[i]);
        }
        add_terms(values, at);
        activate_and_scale([&](auto visit) {
            FPG_UNROLL
            for (int i = 0; i < FPG_GROUP; i++) {
                visit(values[i], i < at.count);
            }
        });
        rounded(values, at).store(fpg_address<D>(job_.d, at), at.count);
    }

    // The sums over one part of K. If there are other parts, the epilogue kernel finishes them.
    FPG_DEVICE void finish_part(uint32_t split, const fpg_place &at, const fpg_sums &sums) {
        if (job_.splits > 1) {
            sums.store(fpg_partial_sums(job_, split, at), at.count);
        } else {
            finish(at, sums);
        }
    }

    // By a whole warp.
    FPG_DEVICE void publish_amax() const {
        if (job_.amax) {
            amax_.publish(job_.amax);
        }
    }
};

FPG_DEVICE void fpg_add_sums(fpg_sums &total, const fpg_sums &part) {
    FPG_UNROLL
    for (int i = 0; i < FPG_GROUP; i++) {
        total.parts[i] = fpg_bits_of(fpg_float_of(total.parts[i]) + fpg_float_of(part.parts[i]));
    }
}

// The epilogue alone. It adds the parts of K in order, and there are none if K is zero.
template <class Product>
FPG_DEVICE void fpg_epilogue_kernel(const fpg_gemm_job &job) {
    fpg_epilogue<Product> epilogue(job);
    fpg_sweep<FPG_GROUP>(job.shape, [&](const fpg_share<FPG_GROUP> &share) {
        share.for_each_place([&](const fpg_place &at) {
            fpg_sums total;
            for (int split = 0; split < job.splits; split++) {
                fpg_sums part;
                part.load(fpg_partial_sums(job, split, at), at.count);
                fpg_add_sums(total, part);
            }
            epilogue.finish(at, total);
        });
    });
    epilogue.publish_amax();
}
