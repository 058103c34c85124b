# Labels: `model` runs on the host model of a GPU, `gpu` needs a real one, and `long` takes minutes.
set(FPGEN_HOST_COMMAND fpgen_cli CACHE STRING "An fpgen that runs on this machine, when cross-compiling")

# Every shipped spec, generated as a user would.
file(GLOB specs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/specs/*.yaml)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
foreach(spec IN LISTS specs)
    get_filename_component(name ${spec} NAME_WE)
    list(APPEND shipped ${generated}/${name}.c)
    string(APPEND includes "#include \"${name}.h\"\n")
    string(APPEND functions "fpgen_${name}_format, ")
endforeach()
add_custom_command(
    OUTPUT ${shipped}
    COMMAND ${FPGEN_HOST_COMMAND} ${specs} -o ${generated} > ${generated}.log
    COMMAND ${CMAKE_COMMAND} -E touch ${shipped}
    DEPENDS ${FPGEN_HOST_COMMAND} ${specs})
configure_file(support/shipped.c.in shipped.c @ONLY)

add_library(test_support STATIC support/formats.c support/paths.c shipped.c ${shipped})
target_include_directories(test_support PUBLIC . ${generated})
target_compile_definitions(test_support PUBLIC TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC fpgen_check)

# casts/layouts.c becomes the program test_casts_layouts.
function(add_test_program source)
    string(REGEX REPLACE "^(.+)/(.+)\\..+$" "test_\\1_\\2" target ${source})
    add_executable(${target} ${source})
    target_link_libraries(${target} PRIVATE test_support ${ARGN})
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

function(add_cpu_test name)
    add_test(NAME ${name} COMMAND ${ARGN})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_test_program(oracle/specs.c)
add_cpu_test(cpu.shipped_specs test_oracle_specs shipped)
add_cpu_test(cpu.random_specs test_oracle_specs random 256)
if(FPGEN_RUNTIME_ONLY)
    return()
endif()

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
add_library(cmocka INTERFACE)
target_include_directories(cmocka SYSTEM INTERFACE ${CMOCKA_INCLUDE_DIR})
target_link_libraries(cmocka INTERFACE ${CMOCKA_LIBRARY})
add_subdirectory(model)

# A cache is emptied before the tests, since no key covers the model's own source.
set(cache ${CMAKE_CURRENT_BINARY_DIR}/kernel_cache)
add_test(NAME empty_kernel_cache COMMAND ${CMAKE_COMMAND} -E rm -rf ${cache})
set_tests_properties(empty_kernel_cache PROPERTIES FIXTURES_SETUP kernel_cache)

function(add_model_test name architecture)
    add_cpu_test(model.${name} ${ARGN})
    set_tests_properties(model.${name} PROPERTIES LABELS model FIXTURES_REQUIRED kernel_cache ENVIRONMENT
        "FPGEN_TEST_DEVICE=gpu;FPGEN_CACHE_DIR=${cache};FPGEN_MODEL_ARCH=${architecture};LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/model:$ENV{LD_LIBRARY_PATH}")
endfunction()

function(add_gpu_test name)
    add_cpu_test(gpu.${name} ${ARGN})
    set_tests_properties(gpu.${name} PROPERTIES LABELS gpu FIXTURES_REQUIRED kernel_cache TIMEOUT 240
        ENVIRONMENT "FPGEN_TEST_DEVICE=gpu;FPGEN_CACHE_DIR=${cache}")
endfunction()

function(add_test_on_gpus name)
    add_model_test(${name} 90 ${ARGN})
    add_gpu_test(${name} ${ARGN})
endfunction()

function(add_test_everywhere name)
    add_cpu_test(cpu.${name} ${ARGN})
    add_test_on_gpus(${name} ${ARGN})
endfunction()

function(add_missing_test name what)
    add_cpu_test(${name} sh -c "echo 'skipped: needs ${what}' && exit 77")
endfunction()

foreach(name arguments carriers process_state spec template verify)
    add_test_program(unit/${name}.c cmocka fpgen_generator)
    add_cpu_test(unit.${name} test_unit_${name})
endforeach()

add_test_program(generator/headers.c cmocka fpgen_generator)
set_target_properties(test_generator_headers PROPERTIES ENABLE_EXPORTS ON)
target_compile_definitions(test_generator_headers PRIVATE
    C_COMPILER="${CMAKE_C_COMPILER}" CXX_COMPILER="${CMAKE_CXX_COMPILER}")
add_cpu_test(generator.headers test_generator_headers 30)
add_cpu_test(generator.command bash ${CMAKE_CURRENT_SOURCE_DIR}/generator/command.sh
             $<TARGET_FILE:fpgen_cli> ${PROJECT_SOURCE_DIR})
if(NOT FPGEN_SANITIZE) # a sanitized library loads only into a sanitized program
    add_cpu_test(consumer bash ${CMAKE_CURRENT_SOURCE_DIR}/consumer/consume.sh ${PROJECT_BINARY_DIR})
endif()

foreach(source casts/known_faults.c casts/layouts.c gemm/planner.c gemm/plans.c gemm/products.c
               gpu/cache.c gpu/primitives.c gpu/streams.c exhaustive/all_floats.c exhaustive/huge.c)
    add_test_program(${source} cmocka)
endforeach()
add_test_program(gpu/int8_carrier.c cmocka)
add_test_on_gpus(int8_carrier test_gpu_int8_carrier)
target_sources(test_gpu_primitives PRIVATE model/instructions.c)
add_test_everywhere(known_faults test_casts_known_faults)
add_test_everywhere(layouts test_casts_layouts)
add_test_everywhere(generated_gemm test_gemm_products generated)
add_test_everywhere(vendor_gemm test_gemm_products vendor)
add_test_everywhere(plans test_gemm_plans)
add_test_on_gpus(shipped_specs test_oracle_specs shipped)
add_test_on_gpus(cache test_gpu_cache)
add_test_on_gpus(primitives test_gpu_primitives)
add_test_on_gpus(streams test_gpu_streams)
add_model_test(random_specs 90 test_oracle_specs random 8)
add_gpu_test(random_specs test_oracle_specs random 60)
add_gpu_test(huge test_exhaustive_huge)
foreach(architecture 75 86 90)
    add_model_test(planner_sm_${architecture} ${architecture} test_gemm_planner)
endforeach()
add_model_test(plans_sm_75 75 test_gemm_plans)
add_model_test(verify_command 90 fpgen_cli verify e2m1)
add_model_test(bench_command 90 fpgen_cli bench e3m4 --gpu --quick)
set_tests_properties(model.verify_command model.bench_command PROPERTIES FAIL_REGULAR_EXPRESSION skipped)
if(FPGEN_EXAMPLES)
    add_cpu_test(demo demo 64)
    add_model_test(demo 90 demo 64)
    set_tests_properties(model.demo PROPERTIES FAIL_REGULAR_EXPRESSION "on the CPU")
endif()

# An empty file hides a library. Without cuBLASLt the generated kernel serves; without NVRTC, nothing.
foreach(library cublasLt nvrtc)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/without_${library})
    file(WRITE ${folder}/lib${library}.so.12 "")
    file(WRITE ${folder}/lib${library}.so.13 "")
    add_model_test(without_${library} 90 sh -c "LD_LIBRARY_PATH='${folder}':$LD_LIBRARY_PATH \"$0\" verify e2m1"
                   $<TARGET_FILE:fpgen_cli>)
endforeach()
set_tests_properties(model.without_cublasLt PROPERTIES
    PASS_REGULAR_EXPRESSION "gpu generated +ok.*skipped: no cuBLASLt.*install the CUDA Toolkit")
set_tests_properties(model.without_nvrtc PROPERTIES
    PASS_REGULAR_EXPRESSION "skipped: no NVRTC.*Install the CUDA Toolkit")

foreach(name e4m3 e5m2 bf16 fp16 tf32)
    add_cpu_test(long.all_floats_${name} test_exhaustive_all_floats ${name})
    set_tests_properties(long.all_floats_${name} PROPERTIES LABELS long)
endforeach()
add_cpu_test(long.headers test_generator_headers 200)
add_cpu_test(long.huge test_exhaustive_huge)
add_model_test(long.random_specs 90 test_oracle_specs random 200)
add_model_test(long.bench_command 90 fpgen_cli bench --gpu --quick)
set_tests_properties(long.headers long.huge model.long.random_specs model.long.bench_command
                     PROPERTIES LABELS long)

find_path(MPFR_INCLUDE_DIR mpfr.h)
find_library(MPFR_LIBRARY mpfr)
if(MPFR_INCLUDE_DIR AND MPFR_LIBRARY)
    add_test_program(oracle/mpfr.c cmocka ${MPFR_LIBRARY})
    target_include_directories(test_oracle_mpfr SYSTEM PRIVATE ${MPFR_INCLUDE_DIR})
    add_cpu_test(cpu.mpfr test_oracle_mpfr)
else()
    add_missing_test(cpu.mpfr MPFR)
endif()

add_test_program(casts/fused.c cmocka)
add_test_everywhere(fused test_casts_fused)

# Each of these architectures has other instructions to convert with.
add_test_program(gpu/quick_casts.c cmocka)
add_test_on_gpus(quick_casts test_gpu_quick_casts 8)
foreach(architecture 75 80 100)
    add_model_test(quick_casts_sm_${architecture} ${architecture} test_gpu_quick_casts 1)
endforeach()
add_model_test(long.quick_casts 90 test_gpu_quick_casts 150)
set_tests_properties(model.long.quick_casts PROPERTIES LABELS long)

add_test_program(gpu/doubts.c cmocka)
add_test_on_gpus(doubts test_gpu_doubts)

add_library(cvt_on_host OBJECT gpu/cvt.cu)
set_source_files_properties(gpu/cvt.cu PROPERTIES LANGUAGE CXX)
target_include_directories(cvt_on_host PRIVATE model ${PROJECT_SOURCE_DIR}/templates)
target_compile_definitions(cvt_on_host PRIVATE ON_HOST FPG_ARCHITECTURE=100)
add_test_program(gpu/cvt.c cmocka cvt_on_host)
target_sources(test_gpu_cvt PRIVATE model/instructions.c)
add_test_on_gpus(cvt test_gpu_cvt)

foreach(kernels cast gemm)
    set(name ${kernels}_cubins)
    add_test_program(toolkit/${name}.c cmocka)
    foreach(architecture sm_75 sm_80 sm_89 sm_90a sm_100a sm_120a)
        add_cpu_test(toolkit.${name}_${architecture} test_toolkit_${name} ${architecture})
        add_cpu_test(long.${name}_${architecture} test_toolkit_${name} ${architecture} 32)
        set_tests_properties(long.${name}_${architecture} PROPERTIES LABELS long)
    endforeach()
endforeach()

find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
    add_test_program(toolkit/abi.cpp CUDA::cublasLt)
    add_test_program(toolkit/conversions.cpp CUDA::toolkit)
    add_cpu_test(toolkit.abi test_toolkit_abi)
    add_cpu_test(toolkit.conversions test_toolkit_conversions)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include/fpgen)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/templates ${CMAKE_CURRENT_BINARY_DIR}/include/fpgen/kernels SYMBOLIC)
    add_cpu_test(toolkit.nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -Werror all-warnings -arch=sm_80 -Iinclude
                 -I${generated} ${CMAKE_CURRENT_SOURCE_DIR}/toolkit/program.cu ${generated}/e4m3.cu
                 ${generated}/e5m2fnuz.cu -o nvcc_program)
    add_gpu_test(nvcc_program ${CMAKE_CURRENT_BINARY_DIR}/nvcc_program)
    set_tests_properties(toolkit.nvcc PROPERTIES FIXTURES_SETUP nvcc_program)
    set_tests_properties(gpu.nvcc_program PROPERTIES FIXTURES_REQUIRED nvcc_program)
else()
    foreach(name toolkit.abi toolkit.conversions toolkit.nvcc)
        add_missing_test(${name} "the CUDA Toolkit")
    endforeach()
endif()

foreach(name spec template)
    add_library(fuzz_${name}_entry OBJECT fuzz/${name}.c)
    target_link_libraries(fuzz_${name}_entry PUBLIC fpgen_generator)
    if(FPGEN_SANITIZE MATCHES fuzzer-no-link)
        add_executable(fuzz_${name})
        target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_entry -fsanitize=fuzzer)
    endif()
endforeach()
