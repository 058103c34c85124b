set(gpu_stage scaled_specs)
add_tests(quantise_range.c ON emulator TIER slow)
add_tests(quantise_range.c ON gpu)

# The argument is a count of random formats.
add_tests(quantise_range.c 150 ON emulator SHARDS 3 TIER long)
