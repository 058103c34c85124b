// Cubins on disk. The cache only saves time: whatever goes wrong with it is a miss.
#pragma once

#include "cuda/nvrtc.h"

// FPGEN_CACHE_DIR, or else fpgen under XDG_CACHE_HOME or ~/.cache. The caller frees it.
// NULL if none of them is set.
char *fpg_cache_folder(void);

bool fpg_cache_read(XXH128_hash_t key, fpg_cubin *cubin);
fpg_status fpg_cache_write(XXH128_hash_t key, const fpg_cubin *cubin);
