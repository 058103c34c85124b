set(gpu_stage scaled_specs)
add_tests(quantise_range.c ON emulator gpu TIER slow)
