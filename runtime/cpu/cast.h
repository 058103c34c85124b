// Casts on the CPU.
#pragma once

#include "core/cast.h"
#include "cpu/kernels.h"

void fpg_cpu_cast(const fpg_cpu *cpu, const fpg_cast_call *call);
