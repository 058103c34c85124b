// What NVRTC compiles for, on a GPU that may be newer than NVRTC is.
#pragma once

#include <fpgen/fpgen.h>

typedef struct fpg_target {
    char name[24]; // such as "sm_90a", "sm_100" or "compute_90"
    bool is_native;
} fpg_target;

// The GPU's own architecture if NVRTC knows it. If not, the first of its major version, whose
// cubins run on the later ones. Failing that, PTX for an earlier one, which the driver compiles.
fpg_status fpg_choose_target(int architecture, fpg_target *target);
