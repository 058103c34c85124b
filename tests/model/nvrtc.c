// NVRTC, by way of the host's C++ compiler, with the model's ptx*.cuh in place of the real ones.
#include <string.h>

#include "core/files.h"
#include "cuda/nvrtc.h"
#include "driver.h"

FPG_NVRTC_FUNCTIONS(MODEL_DECLARE)

enum {
    COMPILATION_FAILED = 6,
    LARGEST_FILE = 16 << 20
};

typedef struct {
    char folder[sizeof MODEL_SCRATCH "/program-XXXXXX"];
    char *library, *log;
    size_t library_bytes, log_bytes;
} program;

static void write_text(const program *p, const char *name, const char *text) {
    char path[sizeof p->folder + 64];
    snprintf(path, sizeof path, "%s/%s", p->folder, name);
    FILE *file = fopen(path, "w");
    MODEL_REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static bool read_output(const program *p, const char *name, char **bytes, size_t *count) {
    char path[sizeof p->folder + 64];
    snprintf(path, sizeof path, "%s/%s", p->folder, name);
    return fpg_read_file(path, LARGEST_FILE, bytes, count);
}

static int run_in(const program *p, const char *command) {
    char line[4096];
    snprintf(line, sizeof line, "cd '%s' && %s", p->folder, command);
    return system(line);
}

int nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = 999; // so that no cache mistakes these for real cubins
    return 0;
}

int nvrtcCreateProgram(void **created, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
    program *p = *created = calloc(1, sizeof *p);
    MODEL_REQUIRE(p && name);
    snprintf(p->folder, sizeof p->folder, "%s/program-XXXXXX", MODEL_SCRATCH);
    MODEL_REQUIRE(mkdtemp(p->folder) && run_in(p, "mkdir -p fpgen/kernels") == 0);
    for (int i = 0; i < header_count; i++) {
        char ours[sizeof MODEL_SOURCE + 80];
        snprintf(ours, sizeof ours, "#include \"%s/%s\"\n", MODEL_SOURCE, header_names[i]);
        write_text(p, header_names[i], strncmp(header_names[i], "ptx", 3) ? headers[i] : ours);
    }
    write_text(p, "source.cpp", source);
    return 0;
}

int nvrtcCompileProgram(void *compiled, int option_count, const char *const *options) {
    program *p = compiled;
    MODEL_REQUIRE(option_count > 0 && strncmp(options[0], "--gpu-architecture=sm_", 22) == 0);
    char command[2048];
    snprintf(command, sizeof command,
             "%s -DFPG_ARCHITECTURE=%ld -I. source.cpp -o library '%s' 2>log", MODEL_COMPILER,
             strtol(options[0] + 22, NULL, 10), MODEL_LIBRARY);
    const int status = run_in(p, command);
    MODEL_REQUIRE(read_output(p, "log", &p->log, &p->log_bytes));
    return status == 0 && read_output(p, "library", &p->library, &p->library_bytes)
               ? 0
               : COMPILATION_FAILED;
}

int nvrtcGetProgramLogSize(void *compiled, size_t *bytes) {
    *bytes = ((program *)compiled)->log_bytes + 1;
    return 0;
}

int nvrtcGetProgramLog(void *compiled, char *log) {
    const program *p = compiled;
    memcpy(log, p->log, p->log_bytes + 1);
    return 0;
}

int nvrtcGetCUBINSize(void *compiled, size_t *bytes) {
    *bytes = sizeof(size_t) + ((program *)compiled)->library_bytes;
    return 0;
}

int nvrtcGetCUBIN(void *compiled, char *cubin) {
    const program *p = compiled;
    memcpy(cubin, &p->library_bytes, sizeof(size_t));
    memcpy(cubin + sizeof(size_t), p->library, p->library_bytes);
    return 0;
}

int nvrtcDestroyProgram(void **destroyed) {
    program *p = *destroyed;
    MODEL_REQUIRE(run_in(p, "rm -r \"$PWD\"") == 0);
    free(p->library);
    free(p->log);
    free(p);
    return 0;
}
