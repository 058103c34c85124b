#include "cuda/jit.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/table.h"
#include "cuda/cache.h"
#include "cuda/source.h"

typedef struct {
    XXH128_hash_t text;
    unsigned long long context;
} kernel_key;

static fpg_table kernels;

// Always from our own buffer: a file that another process is replacing cannot be trusted.
static fpg_status load_cubin(const fpg_gpu *gpu, fpg_cubin *cubin, void **module) {
    const int result = gpu->driver->module_load(module, cubin->bytes);
    free(cubin->bytes);
    return fpg_driver_check(result, "load a kernel");
}

static fpg_status load_module(const fpg_gpu *gpu, const char *source, const char *architecture,
                              XXH128_hash_t key, void **module) {
    fpg_cubin cubin = {0};
    if (fpg_cache_read(key, &cubin) && load_cubin(gpu, &cubin, module) == FPG_OK) {
        return FPG_OK;
    }
    FPG_TRY(fpg_compile(source, architecture, &cubin, NULL));
    fpg_log("compiled a kernel of %zu bytes for %s", cubin.count, architecture);
    fpg_cache_write(key, &cubin);
    return load_cubin(gpu, &cubin, module);
}

static fpg_status find_function(const fpg_gpu *gpu, void *module, fpg_kernel *kernel) {
    const fpg_driver *driver = gpu->driver;
    FPG_TRY(fpg_driver_check(driver->module_function(&kernel->function, module, FPG_KERNEL_NAME),
                             "find a kernel"));
    return fpg_driver_check(
        driver->function_set(kernel->function, FPG_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             kernel->shared_bytes),
        "reserve shared memory");
}

static fpg_status find_or_load(const fpg_gpu *gpu, const char *source, fpg_kernel *kernel) {
    char architecture[16];
    snprintf(architecture, sizeof architecture, "sm_%d%s", gpu->architecture,
             gpu->architecture >= 90 ? "a" : ""); // with what only this architecture has
    kernel_key key = {.context = gpu->context};
    FPG_TRY(fpg_compile_key(source, architecture, &key.text));
    const fpg_kernel *known = fpg_table_find(&kernels, &key, sizeof key);
    if (!known) {
        void *module = NULL;
        FPG_TRY(load_module(gpu, source, architecture, key.text, &module));
        const fpg_status status = find_function(gpu, module, kernel);
        known = status ? NULL : fpg_table_add(&kernels, &key, sizeof key, kernel, sizeof *kernel);
        if (!known || known->function != kernel->function) { // another thread may have been first
            gpu->driver->module_unload(module);
        }
        if (!known) {
            return status ? status : FPG_NO_MEMORY();
        }
    }
    *kernel = *known;
    return FPG_OK;
}

fpg_status fpg_load_kernel(const fpg_gpu *gpu, char *source, int threads, int shared_bytes,
                           fpg_kernel *kernel) {
    *kernel = (fpg_kernel){NULL, threads, shared_bytes};
    const fpg_status status = find_or_load(gpu, source, kernel);
    free(source);
    return status;
}

fpg_status fpg_launch(const fpg_gpu *gpu, const fpg_kernel *kernel, fpg_grid grid,
                      const void *job) {
    if (grid.x == 0 || grid.y == 0 || grid.z == 0) {
        return FPG_OK;
    }
    void *parameters[] = {(void *)job};
    return fpg_driver_check(
        gpu->driver->launch(kernel->function, grid.x, grid.y, grid.z, (unsigned)kernel->threads, 1,
                            1, (unsigned)kernel->shared_bytes, gpu->stream, parameters, NULL),
        "launch a kernel");
}
