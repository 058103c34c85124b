#include "cuda/own_gemm.h"

// A box is `box_lines` lines of 128 bytes. A stride that is never taken must still be valid.
static fpg_status encode_map(const fpg_gpu *gpu, const fpg_view *view, const fpg_format *format,
                             fpg_shape memory, uint32_t box_lines, fpg_tensor_map *map) {
    const uint32_t bytes = (uint32_t)fpg_storage_bits(format) / 8;
    const int type = bytes == 1   ? FPG_CU_TENSOR_MAP_DATA_TYPE_UINT8
                     : bytes == 2 ? FPG_CU_TENSOR_MAP_DATA_TYPE_UINT16
                                  : FPG_CU_TENSOR_MAP_DATA_TYPE_UINT32;
    const int64_t line_stride =
        memory.rows > 1 ? view->line_stride : fpg_aligned_line_bytes(format, memory.columns);
    const uint64_t sizes[] = {(uint64_t)memory.columns, (uint64_t)memory.rows,
                              (uint64_t)memory.batches};
    const uint64_t strides[] = {
        (uint64_t)line_stride,
        (uint64_t)(memory.batches > 1 ? view->batch_stride : memory.rows * line_stride)};
    const uint32_t box[] = {FPG_SLICE_BYTES / bytes, box_lines, 1};
    const uint32_t steps[] = {1, 1, 1};
    return fpg_driver_check(gpu->driver->encode_tensor_map(
                                map, type, 3, view->data, sizes, strides, box, steps,
                                FPG_CU_TENSOR_MAP_INTERLEAVE_NONE, FPG_CU_TENSOR_MAP_SWIZZLE_128B,
                                FPG_CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                                FPG_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                            "describe a tensor for TMA");
}

// Rows end on 16 bytes, so that no store of TMA's is partly outside one.
static bool stores_by_tma(const fpg_schedule *schedule) {
    const fpg_gemm_call *call = &schedule->staged.call;
    const fpg_gemm_job *job = &call->job;
    return fpg_rounds_pairs(schedule->method, &call->formats) && !schedule->finishes_apart &&
           fpg_is_orderly(&job->d, call->formats.d, job->shape) &&
           fpg_row_bytes(call->formats.d, job->shape.columns) % FPG_LINE_ALIGNMENT == 0;
}

static fpg_status launch_divided(const fpg_gpu *gpu, const fpg_schedule *schedule) {
    const fpg_method *method = schedule->method;
    const fpg_gemm_call *call = &schedule->staged.call;
    const fpg_gemm_job *gemm = &call->job;
    fpg_divided_job job = {.gemm = *gemm,
                           .division = schedule->division,
                           .has_d_map = stores_by_tma(schedule),
                           .needs_fixups = call->needs_fixups};
    if (fpg_uses_wgmma(method)) {
        FPG_TRY(encode_map(gpu, &gemm->a, call->formats.a, fpg_a_in_memory(gemm), FPG_BOX_LINES,
                           &job.a_map));
    }
    if (method->engine == FPG_BY_WGMMA) {
        FPG_TRY(encode_map(gpu, &gemm->b, call->formats.b, fpg_b_in_memory(gemm), FPG_BOX_LINES,
                           &job.b_map));
    }
    if (job.has_d_map) {
        FPG_TRY(
            encode_map(gpu, &gemm->d, call->formats.d, gemm->shape, FPG_OUTBOX_ROWS, &job.d_map));
    }
    const int cluster = method->tiling.cluster;
    const int64_t clusters = fpg_smaller(job.division.items, gpu->processors / cluster);
    return fpg_launch(gpu, &method->kernel, (fpg_grid){(uint32_t)(clusters * cluster), 1, 1}, &job);
}

fpg_status fpg_own_gemm_launch(const fpg_gpu *gpu, const fpg_family *family,
                               const fpg_schedule *schedule) {
    const fpg_method *method = schedule->method;
    const fpg_gemm_job *job = &schedule->staged.call.job;
    if (method->engine == FPG_BY_MMA) {
        return fpg_launch(gpu, &method->kernel, fpg_gemm_grid(job->shape, method->tiling.columns),
                          job);
    }
    FPG_TRY(launch_divided(gpu, schedule));
    return schedule->finishes_apart ? fpg_epilogue_launch(gpu, family, job) : FPG_OK;
}

fpg_status fpg_epilogue_launch(const fpg_gpu *gpu, const fpg_family *family,
                               const fpg_gemm_job *job) {
    return fpg_launch(gpu, &family->epilogue, fpg_sweep_grid(job->shape, FPG_GROUP, false), job);
}
