// An entry is its bytes, then a checksum that also covers the key. It is published by a rename, so
// readers see all of it or none.
#include "cuda/cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/files.h"

enum {
    LARGEST_ENTRY = 16 << 20
};

char *fpg_cache_folder(void) {
    static const char *const places[][2] = {
        {"FPGEN_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/fpgen"}, {"HOME", "/.cache/fpgen"}};
    for (size_t i = 0; i < FPG_COUNT(places); i++) {
        const char *base = secure_getenv(places[i][0]);
        if (base && *base) {
            char *folder = NULL;
            return asprintf(&folder, "%s%s", base, places[i][1]) < 0 ? NULL : folder;
        }
    }
    return NULL;
}

static char *path_in(const char *folder, XXH128_hash_t key, const char *kind) {
    char *path = NULL;
    const bool is_made = folder && asprintf(&path, "%s/%016" PRIx64 "%016" PRIx64 ".%s", folder,
                                            key.high64, key.low64, kind) >= 0;
    return is_made ? path : NULL;
}

static uint64_t checksum_of(XXH128_hash_t key, const char *bytes, size_t count) {
    return XXH3_64bits_withSeed(bytes, count, key.low64);
}

static bool is_whole(XXH128_hash_t key, fpg_cubin *entry) {
    if (entry->count <= sizeof(uint64_t)) {
        return false;
    }
    entry->count -= sizeof(uint64_t);
    const uint64_t checksum = checksum_of(key, entry->bytes, entry->count);
    return memcmp(&checksum, entry->bytes + entry->count, sizeof checksum) == 0;
}

bool fpg_cache_read(XXH128_hash_t key, const char *kind, fpg_cubin *cubin) {
    char *folder = fpg_cache_folder();
    char *path = path_in(folder, key, kind);
    const bool exists = path && fpg_read_file(path, LARGEST_ENTRY, &cubin->bytes, &cubin->count);
    const bool is_hit = exists && is_whole(key, cubin);
    if (exists) {
        fpg_log("%s %s", is_hit ? "read" : "ignored the damaged", path);
    }
    if (exists && !is_hit) {
        free(cubin->bytes);
        cubin->bytes = NULL;
    }
    free(path);
    free(folder);
    return is_hit;
}

static bool publish(const char *path, XXH128_hash_t key, const fpg_cubin *cubin) {
    const uint64_t checksum = checksum_of(key, cubin->bytes, cubin->count);
    char *entry = malloc(cubin->count + sizeof checksum);
    char *staged = NULL;
    if (entry) {
        memcpy(entry, cubin->bytes, cubin->count);
        memcpy(entry + cubin->count, &checksum, sizeof checksum);
    }
    const bool is_published =
        entry && fpg_stage_file(path, entry, cubin->count + sizeof checksum, &staged) &&
        rename(staged, path) == 0;
    const int cause = errno;
    if (staged && !is_published) {
        remove(staged);
    }
    free(staged);
    free(entry);
    errno = cause;
    return is_published;
}

fpg_status fpg_cache_write(XXH128_hash_t key, const char *kind, const fpg_cubin *cubin) {
    char *folder = fpg_cache_folder();
    char *path = path_in(folder, key, kind);
    fpg_status status = FPG_OK;
    if (!path) {
        status = FPG_FAIL(FPG_UNAVAILABLE, "there is no cache folder: set FPGEN_CACHE_DIR");
    } else if (!fpg_make_folders(folder, 0700) || !publish(path, key, cubin)) {
        status = FPG_FAIL(FPG_UNAVAILABLE, "could not cache %s: %s", path, strerror(errno));
    }
    free(path);
    free(folder);
    return status;
}
