// The cast that stages a GEMM's operand as int8, which no public call can name.
#include "support/testing.h"

#include "cuda/carrier.h"

// Every code of a format, times 2^exponent, in shapes with and without ragged edges.
static void check_staging(const fpg_format *format, int exponent, bool transposed) {
    static const int64_t shapes[][2] = {{1, 20000}, {264, 272}, {37, 45}};
    const fpg_path gpu = fpg_gpu_path();
    uint64_t state = 1;
    MUST(fpg_format_scaled(format, exponent, &format));
    for (size_t s = 0; s < FPG_COUNT(shapes); s++) {
        const int64_t rows = shapes[s][0];
        const int64_t columns = shapes[s][1];
        const fpg_held source = laid_out(format, 1, rows, columns, transposed, ALIGNED, &state);
        const fpg_held result =
            laid_out(fpg_int8_carrier(), 1, rows, columns, false, ALIGNED, &state);
        for (size_t i = 0; i < source.bytes; i++) {
            source.block[i] = (uint8_t)fpg_next_random(&state);
        }
        MUST(fpg_cast_on(&gpu, &source, &result, NULL));
        assert_true(is_untouched_outside(&result));
        for (int64_t i = 0; i < rows * columns; i++) {
            const uint64_t word = fpg_reference_word(&source.tensor, 0, i / columns, i % columns);
            assert_int_equal(fpg_reference_word(&result.tensor, 0, i / columns, i % columns),
                             (uint8_t)(int)fpg_reference_value(format, word));
        }
        free(source.block);
        free(result.block);
    }
}

TEST(whole_values_become_twos_complement) {
    check_staging(shipped("e2m1"), 1, false);
    check_staging(shipped("e2m3"), 4, true);
}

int main(void) {
    RUN_TESTS(CASE(whole_values_become_twos_complement));
}
