// A user's program, whose kernels precompile.sh has put in the cache.
#include "support/gemm.h"

static const char *name;

TEST(casts) {
    const fpg_tensor wide = fpg_matrix(FPG_CUDA, NULL, shipped("bf16"), 100, 100);
    const fpg_tensor narrow = fpg_scaled_matrix(FPG_CUDA, NULL, NULL, shipped(name), 100, 100);
    assert_int_equal(fpg_cast_prepare(&wide, &narrow, NULL), FPG_OK);
    assert_int_equal(fpg_cast_prepare(&narrow, &wide, NULL), FPG_OK);
}

TEST(gemms_of_many_shapes_on_every_route) {
    const gemm_signature r = {shipped("fp16"), shipped(name), shipped("fp16"),
                              .transpositions = TRANSPOSE_B};
    const gemm_shape extents[] = {{1, 1, 64, 64}, {2, 70, 33, 19}, {1, 200, 272, 16}, {1, 3, 3, 0}};
    uint64_t state = 1;
    for (size_t i = 0; i < 6 * FPG_COUNT(extents); i++) {
        fpg_gemm_case p =
            make_gemm_case(&r, extents[i / 6], (layout)(i / 6 % 3), (fpg_route)(i % 3), &state);
        p.prepacks_b = i % 2;
        assert_gemm_right(&p);
        fpg_free_gemm_case(&p);
    }
}

int main(int argc, char **argv) {
    name = argv[argc - 1];
    RUN_TESTS(CASE(casts), CASE(gemms_of_many_shapes_on_every_route));
}
