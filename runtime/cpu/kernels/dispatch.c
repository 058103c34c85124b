// Asks the CPU for its features, once, and reads FPGEN_ISA and FPGEN_THREADS.
#include "cpu/kernels/dispatch.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "base/fork.h"
#include "base/fp_environment.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the CPU kernels need a little-endian machine"
#endif

enum {
    MAX_THREADS = 1024
};

#define LISTS(...) ((const fpg_gemm_kernels *const[]){__VA_ARGS__})

// The last list for AVX-512 is AVX2's, which supplies the integer kernels on a CPU without VNNI.
static const fpg_isa built_isas[] = {
    {"scalar", &fpg_scalar_kernels, &fpg_scalar_panel_kernels, LISTS(NULL), fpg_scalar_feedback},
#if defined(__x86_64__)
    {"avx2", &fpg_avx2_kernels, &fpg_avx2_panel_kernels,
     LISTS(&fpg_avx2_vnni_gemm, &fpg_avx2_gemm, NULL), fpg_avx2_feedback},
    {"avx512", &fpg_avx512_kernels, &fpg_avx512_panel_kernels,
     LISTS(&fpg_avx512_bf16_gemm, &fpg_avx512_vbmi_gemm, &fpg_avx512_vnni_gemm, &fpg_avx512_gemm,
           &fpg_avx2_gemm, NULL),
     fpg_avx512_feedback},
#elif defined(__aarch64__)
    {"neon", &fpg_neon_kernels, &fpg_neon_panel_kernels,
     LISTS(&fpg_neon_dot_gemm, &fpg_neon_gemm, NULL), fpg_neon_feedback},
#endif
};

static fpg_cpu chosen;
static uint32_t found_features;
static char failure[256];
static pthread_once_t once = PTHREAD_ONCE_INIT;

#if defined(__x86_64__)
// Reads cpuid, because clang's __builtin_cpu_supports does not know F16C.
static bool has_f16c(void) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
}
#endif

size_t fpg_cpu_isas(const fpg_isa **isas) {
    *isas = built_isas;
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c()) {
        return 1;
    }
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl")) {
        return 2;
    }
#endif
    return FPG_COUNT(built_isas);
}

static uint32_t find_features(void) {
#if defined(__x86_64__)
    enum {
        AVX_VNNI = 1 << 4
    };
    unsigned a = 0, b = 0, c = 0, d = 0;
    __builtin_cpu_init();
    // Intel's cores take longer over vdpbf16ps than over the two FMAs that it replaces.
    const bool has_fast_bf16 = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
    return (__get_cpuid_count(7, 1, &a, &b, &c, &d) && a & AVX_VNNI ? FPG_HAS_DOT_PRODUCT : 0) |
           (__builtin_cpu_supports("avx512vnni") ? FPG_HAS_AVX512_VNNI : 0) |
           (__builtin_cpu_supports("avx512vbmi") ? FPG_HAS_AVX512_VBMI : 0) |
           (has_fast_bf16 ? FPG_HAS_AVX512_BF16 : 0);
#elif defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? FPG_HAS_DOT_PRODUCT : 0;
#else
    return 0;
#endif
}

static void choose_isa(void) {
    const fpg_isa *isas = NULL;
    const size_t count = fpg_cpu_isas(&isas);
    const char *wanted = getenv("FPGEN_ISA");
    chosen.isa = &isas[count - 1];
    if (!wanted || !*wanted) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(wanted, isas[i].name) == 0) {
            chosen.isa = &isas[i];
            return;
        }
    }
    int length =
        snprintf(failure, sizeof failure, "FPGEN_ISA is `%.40s`, but this CPU runs", wanted);
    for (size_t i = 0; i < count; i++) {
        length += snprintf(failure + length, sizeof failure - (size_t)length, "%s %s", i ? "," : "",
                           isas[i].name);
    }
}

static void choose_threads(void) {
    const char *wanted = getenv("FPGEN_THREADS");
    char *end = NULL;
    const long count = wanted && *wanted ? strtol(wanted, &end, 10) : 0;
    if (end && (*end || count < 1 || count > MAX_THREADS)) {
        snprintf(failure, sizeof failure, "FPGEN_THREADS is `%.40s`, not a number from 1 to %d",
                 wanted, MAX_THREADS);
    }
    chosen.threads = 1;
#ifdef _OPENMP
    chosen.threads = count ? (int)count : omp_get_max_threads();
#endif
}

static void choose(void) {
    choose_isa();
    found_features = find_features();
    const fenv_t theirs = fpg_use_default_environment(); // OpenMP raises flags as it starts
    choose_threads();
    fesetenv(&theirs);
    chosen.threads = fpg_is_forked() ? 1 : chosen.threads;
    fpg_log("CPU path: %s, %d threads", chosen.isa->name, chosen.threads);
}

fpg_status fpg_cpu_get(fpg_cpu *cpu) {
    pthread_once(&once, choose);
    *cpu = chosen;
    cpu->threads = fpg_is_forked() ? 1 : cpu->threads;
    return failure[0] ? FPG_INVALID("%s", failure) : FPG_OK;
}

void fpg_cpu_set(fpg_cpu cpu) {
    pthread_once(&once, choose);
    chosen = cpu;
}

bool fpg_cpu_has(uint32_t features) {
    pthread_once(&once, choose);
    return (found_features & features) == features;
}
