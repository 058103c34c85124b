#include "cuda/gemm/search/cost.h"

#include <math.h>

#include "cuda/driver/architecture.h"

#define LAUNCH_SECONDS 3e-6
#define TILE_SECONDS 1e-6    // to fill and to drain a tile's pipeline
#define SPLIT_SECONDS 1.5e-6 // to store, count and load partial accumulators
#define BURST 2.5            // one SM can draw this many times its share of the memory bandwidth
#define FULL_GPU 0.96        // this share of the SMs is as good as all of them

// Of one SM, per second.
typedef struct {
    double flops, bytes;
} speeds;

static speeds speeds_of(const fpg_gpu *gpu, const fpg_gemm_config *config) {
    const fpg_architecture *architecture = fpg_nearest_architecture(gpu->architecture);
    const double rate = fpg_mma_rate(&config->mma);
    const double flops = 1e12 * architecture->teraflops * rate * config->efficiency;
    return (speeds){flops / architecture->sms,
                    1e9 * architecture->gigabytes_per_second / architecture->sms};
}

static double element_bytes(const fpg_format *format) {
    return (double)fpg_storage_bits(format) / 8;
}

// Prepacked weights bring their block scales, of which every k-block has at least one.
static double weight_bytes(const fpg_gemm_call *call, const fpg_gemm_config *config) {
    const fpg_format *b =
        call->is_gpu_prepacked && config->mma.b.scaled ? config->mma.b.scaled : call->formats.b;
    if (!call->is_gpu_prepacked) {
        return element_bytes(b);
    }
    const double span = (double)fpg_smaller(b->rule.block_columns, FPG_WEIGHT_BLOCK);
    return fpg_width(&fpg_element_of(b)->description) / 8.0 +
           (span > 0 ? (double)fpg_scale_entry_bytes(b) / span : 0);
}

static double a_bytes(const fpg_gemm_call *call) {
    return (double)fpg_elements(fpg_a_in_memory(&call->params)) * element_bytes(call->formats.a);
}

static double b_bytes(const fpg_gemm_call *call, const fpg_gemm_config *config) {
    return (double)fpg_elements(fpg_b_in_memory(&call->params)) * weight_bytes(call, config);
}

// The groups that have any rows.
static double busy_groups(const fpg_gemm_params *params) {
    const double groups = (double)params->groups.count;
    return groups > 1 ? groups * (1 - pow(1 - 1 / groups, (double)params->shape.rows)) : 1;
}

// On average, half of a group's last tile is empty.
int64_t fpg_expected_tiles(const fpg_gemm_params *params, const fpg_gemm_config *config) {
    const int64_t tile_m = fpg_cluster_rows(config);
    const double groups = busy_groups(params);
    const int64_t down =
        params->groups.count > 1
            ? llround(fmax(groups, (double)params->shape.rows / (double)tile_m + groups / 2))
            : fpg_ceil_div(params->shape.rows, tile_m);
    return params->shape.batches * down *
           fpg_ceil_div(params->shape.columns, fpg_cluster_columns(config));
}

static double tiles_per_range_of(const fpg_tile_scheduler *scheduler) {
    return scheduler->range_k_blocks ? (double)scheduler->range_k_blocks / scheduler->k_blocks : 1;
}

static double blocks_with_work(const fpg_schedule *s) {
    const double tiles = (double)fpg_expected_tiles(&s->staged.call.params, s->config);
    return ceil(tiles / tiles_per_range_of(&s->scheduler) - 1e-9) * s->config->tiling.cluster;
}

// An idle SM draws no bandwidth, and a kernel that streams weights has too little else to do for
// the other SMs to make that up. So Marlin and Humming fill every SM, even at the cost of a split.
// The size of this factor is a guess.
static double idle_factor(const fpg_gpu *gpu, const fpg_schedule *s) {
    return fpg_kernel_of(s->config)->is_weight_only
               ? 1 + fmax(0, FULL_GPU - blocks_with_work(s) / gpu->sms)
               : 1;
}

// Ranges run in waves, and a partial wave lasts as long as a full one. The blocks of one SM share
// its speed. Each step along K takes the longer of its arithmetic and its loads.
static double seconds_in_tiles(const fpg_gpu *gpu, const fpg_schedule *s, speeds speed) {
    const fpg_gemm_call *call = &s->staged.call;
    const fpg_gemm_params *params = &call->params;
    const fpg_tiling *tiling = &s->config->tiling;
    const uint32_t length = s->scheduler.range_k_blocks;
    const double tiles_per_range = tiles_per_range_of(&s->scheduler);
    const double ranges_per_sm = ceil(blocks_with_work(s) / gpu->sms);
    const double work_tiles = ceil(tiles_per_range) + (length && s->scheduler.k_blocks % length);
    const double rows = fmin(tiling->rows, (double)params->shape.rows / busy_groups(params));
    const double a_share = (double)tiling->columns / (double)fpg_cluster_columns(s->config);
    const double b_share = (double)tiling->rows / (double)fpg_cluster_rows(s->config);
    const double step_bytes = a_share * rows * element_bytes(call->formats.a) +
                              b_share * tiling->columns * weight_bytes(call, s->config);
    const double step_seconds = fmax(2.0 * tiling->rows * tiling->columns / speed.flops,
                                     step_bytes / (BURST * speed.bytes));
    const double waves = ceil(ranges_per_sm / tiling->blocks_per_sm);
    return waves * work_tiles * TILE_SECONDS +
           ranges_per_sm * tiles_per_range * (double)params->k * step_seconds;
}

// The last split of a tile reads every split's partial accumulators, after all else has finished.
static double seconds_in_reduction(const fpg_schedule *s, speeds speed) {
    const fpg_tiling *tiling = &s->config->tiling;
    const double rows = (double)fpg_smaller(tiling->rows, s->staged.call.params.shape.rows);
    const double bytes = (s->splits + 1) * rows * tiling->columns * sizeof(float);
    return s->splits > 1 ? SPLIT_SECONDS + bytes / (BURST * speed.bytes) : 0;
}

static double panel_count(const fpg_schedule *s) {
    const fpg_shape d = s->staged.call.params.shape;
    return !fpg_is_cublaslt(s->config) ? 1
                                       : (double)(fpg_ceil_div(d.batches, s->panel.batches) *
                                                  fpg_ceil_div(d.rows, s->panel.rows) *
                                                  fpg_ceil_div(d.columns, s->panel.columns));
}

// One kernel reads cuBLASLt's scales and writes them again, and cuBLASLt then reads them. A range
// check also clears its flag, and launches the SIMT fallback.
static double seconds_in_scales(const fpg_schedule *s, double bandwidth) {
    const int64_t vectors = fpg_elements(s->a_scales.vectors) + fpg_elements(s->b_scales.vectors);
    const int launches = fpg_needs_range_check(&s->config->mma) ? 3 : 1;
    return launches * LAUNCH_SECONDS + 3.0 * FPG_SCALE_VECTOR_BYTES * (double)vectors / bandwidth;
}

double fpg_estimate_seconds(const fpg_gpu *gpu, const fpg_gemm_call *call, const fpg_schedule *s) {
    const fpg_gemm_call *staged = &s->staged.call;
    const speeds speed = speeds_of(gpu, s->config);
    const double bandwidth = speed.bytes * gpu->sms;
    const double results = (double)fpg_elements(call->params.shape);
    const double d_bytes = results * element_bytes(call->formats.d);
    const double partial_bytes = results * sizeof(float);

    const double arithmetic = fpg_is_cublaslt(s->config)
                                  ? 2 * results * (double)call->params.k / (speed.flops * gpu->sms)
                                  : seconds_in_tiles(gpu, s, speed);
    const double share_of_b =
        busy_groups(&call->params) / fmax(1, (double)call->params.groups.count);
    const double traffic = a_bytes(staged) + share_of_b * b_bytes(staged, s->config) +
                           (s->has_separate_epilogue ? partial_bytes : d_bytes);
    double seconds = panel_count(s) * LAUNCH_SECONDS +
                     idle_factor(gpu, s) * fmax(arithmetic, traffic / bandwidth) +
                     seconds_in_reduction(s, speed);
    if (s->staged.stages_a) {
        seconds += LAUNCH_SECONDS + (a_bytes(call) + a_bytes(staged)) / bandwidth;
    }
    if (s->staged.stages_b) {
        seconds +=
            LAUNCH_SECONDS + (b_bytes(call, s->config) + b_bytes(staged, s->config)) / bandwidth;
    }
    if (fpg_has_scale_modes(&s->config->mma)) {
        seconds += seconds_in_scales(s, bandwidth);
    }
    if (s->has_separate_epilogue) {
        seconds += panel_count(s) * LAUNCH_SECONDS + (partial_bytes + d_bytes) / bandwidth;
    }
    return seconds;
}
