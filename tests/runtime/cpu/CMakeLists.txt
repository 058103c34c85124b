add_tests(gemm_kernels.c ON cpu avx512 neon TIER quick)
add_tests(gemm_cases.c ON cpu avx512 neon)
add_tests(gemm_offsets.c ON cpu avx512 neon)
add_tests(gemv.c ON cpu TIER quick)
add_tests(grouped.c ON cpu avx512 neon)
add_tests(batch_invariant.c ON cpu avx512 neon)
add_tests(large_casts.c ON cpu)
add_tests(feedback.c ON cpu neon)

# The argument is a count of random formats.
add_tests(fast_path.c 24 ON cpu avx512 neon)
add_tests(fast_path.c 200 ON cpu TIER ci)
add_tests(fast_path.c 200 ON avx512 neon TIER long)
