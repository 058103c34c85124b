// The one header that a generated NAME.cu includes.
#pragma once

#include "cast.cuh"
#include "transpose.cuh"

#ifndef FPG_CASTS_ONLY // which compile sooner without
#include "gemm.cuh"
#endif
