// Casts on the CPU.
#pragma once

#include "core/format.h"
#include "cpu/kernels.h"
#include "job.h"

void fpg_cpu_cast(const fpg_cpu *cpu, const fpg_format *from, const fpg_format *to,
                  const fpg_cast_job *job);
