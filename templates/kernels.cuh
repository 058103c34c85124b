// The one header that a generated NAME.cu includes.
#pragma once

#include "cast.cuh"
#include "gemm.cuh"
