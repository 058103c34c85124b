add_library(checkpoint_rig STATIC rig.c)
target_link_libraries(checkpoint_rig PUBLIC test_support)
link_libraries(checkpoint_rig)

foreach(name folders integers layouts npy reading understanding)
    add_tests(${name}.c ON cpu TIER quick)
endforeach()
add_tests(model_types.c ON cpu)
add_tests(random_integers.c ON cpu)
add_tests(streaming.c ON cpu)
add_tests(streaming.c 1500 ON cpu TIER long)
if(NOT FPGEN_SANITIZE) # A sanitizer's own memory would count.
    add_tests(memory.c ON cpu TIER slow ENV FPGEN_THREADS=64)
endif()
