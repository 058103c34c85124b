#include "core/cast.h"

#include <inttypes.h>

#include "core/sized.h"

static fpg_status check_pair(const fpg_tensor *source, const fpg_tensor *destination,
                             fpg_purpose purpose) {
    if (source->batches != destination->batches || source->rows != destination->rows ||
        source->columns != destination->columns) {
        return FPG_INVALID("the source is %" PRId64 " x %" PRId64 " x %" PRId64
                           ", but the destination is %" PRId64 " x %" PRId64 " x %" PRId64,
                           source->batches, source->rows, source->columns, destination->batches,
                           destination->rows, destination->columns);
    }
    if (source->device != destination->device) {
        return FPG_INVALID("the source and the destination are on different devices; "
                           "move one with fpg_copy");
    }
    if (purpose == FPG_TO_RUN && fpg_surely_overlap(source, destination) &&
        !fpg_same_place(source, destination)) {
        return FPG_INVALID("the source and the destination overlap; a cast in place needs the "
                           "same storage width and layout on both sides");
    }
    return fpg_check_writable(destination, "destination");
}

static bool batches_follow(const fpg_view *view, int64_t rows) {
    return view->batch_stride == rows * view->line_stride;
}

static bool rows_follow(const fpg_view *view, const fpg_format *format, int64_t columns) {
    const int64_t bits = columns * fpg_storage_bits(format);
    return bits % 8 == 0 && view->line_stride == bits / 8;
}

void fpg_flatten_cast(fpg_cast_call *call) {
    fpg_cast_job *job = &call->job;
    fpg_shape *shape = &job->shape;
    fpg_draws *draws = &job->draws;
    const bool keeps_order =
        !fpg_is_stochastic(call->through ? call->through : call->to) || draws->column_step == 1;
    if (job->source.transposed || !keeps_order) {
        return;
    }
    if (shape->rows == 1) {
        job->source.line_stride = job->source.batch_stride;
        job->destination.line_stride = job->destination.batch_stride;
        draws->row_step = draws->batch_step;
    }
    if (batches_follow(&job->source, shape->rows) &&
        batches_follow(&job->destination, shape->rows)) {
        *shape = (fpg_shape){1, shape->batches * shape->rows, shape->columns};
    }
    if (rows_follow(&job->source, call->from, shape->columns) &&
        rows_follow(&job->destination, call->to, shape->columns)) {
        *shape = (fpg_shape){shape->batches, 1, shape->rows * shape->columns};
    }
}

static fpg_status check_arithmetic(const fpg_tensor *source, const fpg_tensor *destination,
                                   const fpg_cast_options *options) {
    FPG_TRY(fpg_check_float_address(options->amax, "options: amax"));
    FPG_TRY(fpg_check_float_address(options->through_scale, "options: through_scale"));
    if (options->through_scale && !options->through) {
        return FPG_INVALID("options: there is a through_scale, but no format in `through`");
    }
    if (options->through && fpg_is_f64(options->through)) {
        return FPG_INVALID("options: `through` is f64, which would round nothing");
    }
    if (fpg_is_f64(source->format) &&
        (source->scale || destination->scale || options->through_scale || options->amax)) {
        return FPG_FAIL(FPG_UNSUPPORTED, "scales and amax are computed in f32, which cannot hold "
                                         "an f64 source; cast it to f32 first");
    }
    return FPG_OK;
}

static fpg_status read_rounding(const fpg_format *to, const fpg_cast_options *options,
                                fpg_cast_call *call) {
    call->through = NULL;
    if (!options->through) {
        return fpg_format_with(to, options->rounding, options->saturation, &call->to);
    }
    FPG_TRY(
        fpg_format_with(options->through, options->rounding, options->saturation, &call->through));
    const fpg_rounding unseeded =
        fpg_is_stochastic(to) ? FPG_ROUND_NEAREST_EVEN : FPG_ROUND_DEFAULT;
    return fpg_format_with(to, unseeded, FPG_SATURATE_DEFAULT, &call->to);
}

fpg_status fpg_read_cast(const fpg_tensor *source, const fpg_tensor *destination,
                         const fpg_cast_options *options, fpg_purpose purpose,
                         fpg_cast_call *call) {
    fpg_tensor from;
    fpg_tensor to;
    fpg_cast_options ours;
    FPG_TRY(fpg_read_tensor(source, &from, purpose, "source"));
    FPG_TRY(fpg_read_tensor(destination, &to, purpose, "destination"));
    FPG_TRY(fpg_read_sized(options, &ours, sizeof ours, "options"));
    FPG_TRY(check_pair(&from, &to, purpose));
    FPG_TRY(check_arithmetic(&from, &to, &ours));
    FPG_TRY(read_rounding(to.format, &ours, call));
    FPG_TRY(fpg_draws_for(&to, ours.seed, ours.offset, ours.offset_counter, &call->job.draws));
    if (to.transposed) {
        from = fpg_transpose(from);
        to = fpg_transpose(to);
    }
    call->from = from.format;
    call->device = to.device;
    call->stream = ours.stream;
    call->job.shape = fpg_shape_of(&to);
    call->job.source = fpg_view_of(&from);
    call->job.destination = fpg_view_of(&to);
    call->job.through_scale = ours.through_scale;
    call->job.amax = ours.amax;
    fpg_flatten_cast(call);
    return FPG_OK;
}
