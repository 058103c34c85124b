add_executable(demo demo.c ../generated/e4m3.c)
target_include_directories(demo PRIVATE ../generated)
target_link_libraries(demo PRIVATE fpgen m)

add_executable(load_spec load_spec.c)
target_link_libraries(load_spec PRIVATE fpgen_spec)
