// A program made of the generated files of three scaled formats, with no libfpgen.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <iterator>

using quantiser = cudaError_t(const float *, void *, void *, float *, int64_t, int64_t,
                              cudaStream_t);
using dequantiser = cudaError_t(const void *, const void *, const float *, float *, int64_t,
                                int64_t, cudaStream_t);
using multiplier = cudaError_t(const void *, const void *, const float *, const void *,
                               const void *, const float *, float *, int64_t, int64_t, int64_t,
                               cudaStream_t);

extern "C" {
quantiser fpgen_nvfp4_quantise_cuda, fpgen_flex16_5_quantise_cuda, fpgen_q4_1_quantise_cuda;
dequantiser fpgen_nvfp4_dequantise_cuda, fpgen_flex16_5_dequantise_cuda, fpgen_q4_1_dequantise_cuda;
multiplier fpgen_nvfp4_gemm_cuda, fpgen_flex16_5_gemm_cuda, fpgen_q4_1_gemm_cuda;
}

constexpr int rows = 5;
constexpr int columns = 19; // a whole block of nvfp4, and a partial one

struct arrays {
    float values[rows][columns], decoded[rows][columns], products[rows][rows], tensor_scale;
    uint16_t elements[rows * columns];
    uint8_t scales[rows * 4];
};

// The formats hold these exactly, times 448 and below: nvfp4's tensor scale is then 1, and the
// second set spans q4_1's 15 steps.
constexpr float symmetric[] = {6, -3, 0.5f, 0}, lopsided[] = {9, -6, 1, 0};

static bool is_right(arrays *a, const float *elements, float *scale, quantiser quantise,
                     dequantiser dequantise, multiplier multiply) {
    const auto value_at = [&](int row, int k) { return elements[k % 4] * (float)(448 >> row); };
    *a = {};
    for (int i = 0; i < rows * columns; i++) {
        a->values[i / columns][i % columns] = value_at(i / columns, i % columns);
    }
    bool right = quantise(*a->values, a->elements, a->scales, scale, rows, columns, nullptr) ==
                     cudaSuccess &&
                 dequantise(a->elements, a->scales, scale, *a->decoded, rows, columns, nullptr) ==
                     cudaSuccess &&
                 multiply(a->elements, a->scales, scale, a->elements, a->scales, scale,
                          *a->products, rows, rows, columns, nullptr) == cudaSuccess &&
                 cudaDeviceSynchronize() == cudaSuccess;
    for (int i = 0; right && i < rows * rows; i++) {
        double sum = 0;
        for (int k = 0; k < columns; k++) {
            right &= a->decoded[i / rows][k] == value_at(i / rows, k);
            sum += (double)value_at(i / rows, k) * value_at(i % rows, k);
        }
        right &= a->products[i / rows][i % rows] == sum;
    }
    return right;
}

// These are refused before any launch, so they need no GPU.
static bool refuses_wrong_arguments() {
    static arrays a;
    float *const scale = &a.tensor_scale;
    const cudaError_t errors[] = {
        fpgen_nvfp4_quantise_cuda(*a.values, a.values[1], a.scales, scale, rows, columns, nullptr),
        fpgen_nvfp4_quantise_cuda(*a.values, a.elements, a.elements + 1, scale, rows, columns,
                                  nullptr),
        fpgen_nvfp4_quantise_cuda(*a.values, a.elements, a.scales, a.values[1], rows, columns,
                                  nullptr),
        fpgen_nvfp4_dequantise_cuda(a.elements, a.decoded[1], scale, *a.decoded, rows, columns,
                                    nullptr),
        fpgen_nvfp4_gemm_cuda(a.elements, a.scales, scale, a.elements, a.scales, a.products[1],
                              *a.products, rows, rows, columns, nullptr),
        // Only the offsets make these scales reach the elements.
        fpgen_q4_1_quantise_cuda(*a.values, a.elements + rows, a.elements, nullptr, rows, columns,
                                 nullptr),
        fpgen_flex16_5_quantise_cuda(*a.values, a.elements, a.scales, scale, rows, columns,
                                     nullptr),
        fpgen_flex16_5_dequantise_cuda(a.elements, a.scales, scale, *a.decoded, rows, columns,
                                       nullptr)};
    return std::count(std::begin(errors), std::end(errors), cudaErrorInvalidValue) ==
           (std::ptrdiff_t)std::size(errors);
}

int main() {
    if (!refuses_wrong_arguments()) {
        std::puts("an overlap, or a tensor scale that the format lacks, was not refused");
        return 1;
    }
    arrays *a = nullptr;
    int major = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    if (major < 8 || cudaMallocManaged(&a, sizeof *a) != cudaSuccess) {
        std::puts("skipped: no GPU of sm_80 or later");
        return 77;
    }
    const bool nvfp4 = is_right(a, symmetric, &a->tensor_scale, fpgen_nvfp4_quantise_cuda,
                                fpgen_nvfp4_dequantise_cuda, fpgen_nvfp4_gemm_cuda);
    const bool flex = is_right(a, symmetric, nullptr, fpgen_flex16_5_quantise_cuda,
                               fpgen_flex16_5_dequantise_cuda, fpgen_flex16_5_gemm_cuda);
    const bool q4_1 = is_right(a, lopsided, nullptr, fpgen_q4_1_quantise_cuda,
                               fpgen_q4_1_dequantise_cuda, fpgen_q4_1_gemm_cuda);
    std::printf("nvfp4 is %s, flex16_5 is %s, q4_1 is %s\n", nvfp4 ? "right" : "wrong",
                flex ? "right" : "wrong", q4_1 ? "right" : "wrong");
    return nvfp4 && flex && q4_1 ? 0 : 1;
}
