#include "call/cast.h"

#include <inttypes.h>
#include <math.h>

#include "base/public_struct.h"
#include "call/history.h"
#include "call/overlap.h"

static fpg_status check_pair(const fpg_tensor *source, const fpg_tensor *destination) {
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
    return fpg_check_writable(destination, "destination");
}

static bool batches_follow(const fpg_view *view, int64_t rows) {
    return view->batch_stride == rows * view->row_stride;
}

bool fpg_rows_follow(const fpg_view *view, const fpg_format *format, int64_t columns) {
    const int64_t bits = columns * fpg_storage_bits(format);
    return bits % 8 == 0 && view->row_stride == bits / 8;
}

// Whether the scales of two rows lie in memory as those of one row twice as long would. That is
// true if `scaled` is NULL.
static bool scales_follow(const fpg_block_scales *scales, const fpg_format *scaled,
                          int64_t columns) {
    if (!scaled || !scaled->rule.block_rows) {
        return true;
    }
    const int64_t length = scaled->rule.block_columns;
    return scaled->rule.block_rows == 1 && length > 0 && columns % length == 0 &&
           scales->row_stride == columns / length * scales->column_stride;
}

void fpg_flatten_cast(fpg_cast_call *call) {
    fpg_cast_params *params = &call->params;
    fpg_shape *shape = &params->shape;
    fpg_rng *rng = &params->rng;
    const bool keeps_order = !fpg_is_stochastic(fpg_rounded_by(call)) || rng->column_step == 1;
    if (params->source.transposed || !keeps_order || params->importance) {
        return;
    }
    const bool has_blocks = call->scaled || call->from_scaled;
    if (shape->rows == 1 && !has_blocks) {
        params->source.row_stride = params->source.batch_stride;
        params->destination.row_stride = params->destination.batch_stride;
        rng->row_step = rng->batch_step;
    }
    if (!has_blocks && batches_follow(&params->source, shape->rows) &&
        batches_follow(&params->destination, shape->rows)) {
        *shape = (fpg_shape){1, shape->batches * shape->rows, shape->columns};
    }
    if (fpg_rows_follow(&params->source, call->from, shape->columns) &&
        fpg_rows_follow(&params->destination, call->to, shape->columns) &&
        scales_follow(&params->source.quant.blocks, call->from_scaled, shape->columns) &&
        scales_follow(&fpg_rounding_quant(call)->blocks, call->scaled, shape->columns)) {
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
        (source->scale || destination->scale || options->through_scale || options->amax ||
         fpg_is_scaled(destination->format) || fpg_if_scaled(options->through))) {
        return FPG_FAIL(FPG_UNSUPPORTED, "scales and amax are computed in f32, which cannot hold "
                                         "an f64 source; cast it to f32 first");
    }
    return FPG_OK;
}

static fpg_status check_history(const fpg_tensor *to, const fpg_cast_options *options) {
    const fpg_history *history = options->history;
    const fpg_format *format = options->through ? options->through : to->format;
    if (!fpg_encode_alike(history->format, format)) {
        return FPG_INVALID("options: the history was made for %s, and the cast rounds to %s",
                           history->format->description.name, format->description.name);
    }
    if (history->device != to->device) {
        return FPG_INVALID("options: the history and the tensors are on different devices");
    }
    if (options->given_scales == FPG_GIVEN_ALL) {
        return FPG_INVALID("options: a history chooses the scale, so it cannot also be given");
    }
    return to->batches > 1 ? FPG_INVALID("options: a history follows one matrix, not %" PRId64
                                         " batches; view them as one",
                                         to->batches)
                           : FPG_OK;
}

// Whether the destination has the precision for every value that `through` gives.
static bool needs_no_rounding(const fpg_tensor *to, const fpg_cast_options *options) {
    const fpg_format *through = options->through;
    const fpg_span wanted = fpg_span_of(&fpg_element_of(through)->description);
    const fpg_span held = fpg_span_of(&to->format->description);
    return !to->scale && !options->through_scale && !to->format->description.lookup &&
           (!fpg_is_scaled(through) || through->rule.inverts_exactly) &&
           !through->rule.has_offset && held.precision >= wanted.precision &&
           held.lowest_exponent <= wanted.lowest_exponent;
}

static fpg_status check_through(const fpg_tensor *to, const fpg_cast_options *options,
                                fpg_purpose purpose) {
    const fpg_format *through = options->through;
    if (fpg_is_scaled(to->format)) {
        return FPG_FAIL(FPG_UNSUPPORTED, "options: a cast through one format cannot end in a "
                                         "scaled one; make two casts");
    }
    if (fpg_is_stochastic(to->format) && !needs_no_rounding(to, options)) {
        return FPG_FAIL(FPG_UNSUPPORTED,
                        "options: the random bits belong to `through`, so %s cannot round "
                        "stochastically after it; make two casts",
                        to->format->description.name);
    }
    if (!fpg_is_scaled(through)) {
        return FPG_OK;
    }
    if (through->rule.block_rows && options->given_scales == FPG_GIVEN_ALL) {
        return FPG_INVALID("options: a cast through %s has no block scales to take as given",
                           through->description.name);
    }
    if (!through->rule.block_rows && fpg_scale_entry_bytes(through) > (int64_t)sizeof(float)) {
        return FPG_FAIL(FPG_UNSUPPORTED,
                        "options: `through_scale` has one float for each matrix, which cannot hold "
                        "both 32-bit words of %s; make two casts",
                        through->description.name);
    }
    if ((through->rule.has_tensor_scale || !through->rule.block_rows) && !options->through_scale &&
        !fpg_only_plans(purpose)) {
        return FPG_INVALID("options: a cast through %s needs `through_scale`, to hold the scale",
                           through->description.name);
    }
    return FPG_OK;
}

// Under `block: tensor`, the matrix's one scale is a block scale, which the cast would overwrite.
static fpg_status check_given_tensor_scale(const fpg_tensor *to, const fpg_cast_options *options) {
    const fpg_format *scaled = fpg_if_scaled(options->through ? options->through : to->format);
    if (scaled && !scaled->rule.block_rows && (options->through || !to->scale)) {
        return FPG_INVALID("options: %s has `block: tensor`, so FPG_GIVEN_TENSOR_SCALE would "
                           "compute its scale again; FPG_GIVEN_ALL keeps it",
                           scaled->description.name);
    }
    return FPG_OK;
}

static fpg_status check_has_scales_to_choose(const fpg_tensor *to,
                                             const fpg_cast_options *options) {
    const fpg_format *format = options->through ? options->through : to->format;
    if (!fpg_is_scaled(format)) {
        return FPG_INVALID("%s is not a scaled format, so it has no scales to choose",
                           format->description.name);
    }
    return options->given_scales == FPG_GIVEN_ALL
               ? FPG_INVALID("options: FPG_GIVEN_ALL leaves no scales to choose")
               : FPG_OK;
}

// Only the CPU's importances can be read without waiting for a stream.
static fpg_status check_importance(const fpg_tensor *to, const fpg_cast_options *options,
                                   fpg_purpose purpose) {
    const fpg_format *format = options->through ? options->through : to->format;
    FPG_TRY(fpg_check_float_address(options->importance, "options: importance"));
    if (!format->rule.candidates) {
        return FPG_INVALID("options: `importance` is for the scale rule `search`, and %s %s",
                           format->description.name,
                           fpg_is_scaled(format) ? "has another; set `scale_rule` too"
                                                 : "has no scales");
    }
    const bool is_read = to->device == FPG_CPU && !fpg_only_plans(purpose) && !fpg_is_empty(to);
    for (int64_t i = 0; is_read && i < (to->transposed ? to->rows : to->columns); i++) {
        if (!isfinite(options->importance[i]) || options->importance[i] < 0) {
            return FPG_INVALID("options: importance[%" PRId64 "] is %g; it must be finite, and not "
                               "negative",
                               i, options->importance[i]);
        }
    }
    return FPG_OK;
}

static fpg_status check_scaling(const fpg_tensor *to, const fpg_cast_options *options,
                                fpg_purpose purpose) {
    if ((unsigned)options->given_scales > FPG_GIVEN_ALL) {
        return FPG_INVALID("options: %d is no choice of given scales", (int)options->given_scales);
    }
    FPG_TRY(options->history ? check_history(to, options) : FPG_OK);
    FPG_TRY(options->importance ? check_importance(to, options, purpose) : FPG_OK);
    FPG_TRY(options->through ? check_through(to, options, purpose) : FPG_OK);
    if (options->given_scales == FPG_GIVEN_TENSOR_SCALE) {
        FPG_TRY(check_given_tensor_scale(to, options));
    }
    return fpg_is_scaled(to->format) && options->given_scales != FPG_GIVEN_ALL
               ? fpg_check_scales_writable(to, "destination")
               : FPG_OK;
}

static bool has_only_elements(const fpg_cast_call *call) {
    const fpg_cast_params *params = &call->params;
    return !call->scaled && !call->from_scaled && !params->source.quant.tensor_scale &&
           !params->destination.quant.tensor_scale && !params->through.tensor_scale &&
           !params->amax && !params->rng.counter;
}

// Only the elements may be cast in place. A scale may not, because the new one could be written
// while the old one is still needed.
static fpg_status check_overlap(const fpg_tensor *from, const fpg_tensor *to,
                                const fpg_cast_options *options, const fpg_cast_call *call) {
    const bool is_in_place = from->data == to->data && fpg_same_place(from, to);
    if (!is_in_place && !call->scales_only && fpg_elements_overlap(from, to)) {
        return FPG_INVALID("the source and the destination overlap; a cast in place needs the "
                           "same storage width and layout on both sides");
    }
    if (has_only_elements(call)) {
        return FPG_OK;
    }
    const bool finds_matrix_scales = fpg_finds_matrix_scales(call);
    const bool finds_tensor_scale = fpg_finds_tensor_scale(call);
    const int64_t through_scales = call->scaled && !call->scaled->rule.block_rows ? to->batches : 1;
    const fpg_footprint operands[] = {
        fpg_footprint_of_elements(to, "the destination", !call->scales_only),
        fpg_footprint_of_scales(to, "the destination's scales", call->given != FPG_GIVEN_ALL),
        fpg_footprint_of_tensor_scale(to, "the destination's scale",
                                      finds_tensor_scale && !options->through),
        fpg_footprint_of_bytes(options->through_scale, (size_t)through_scales * sizeof(float),
                               "through_scale", finds_tensor_scale || finds_matrix_scales),
        fpg_footprint_of_float(options->amax, "amax", true),
        fpg_footprint_of_bytes(call->params.rng.counter, sizeof(uint64_t), "offset_counter", false),
        fpg_footprint_of_bytes(options->importance, (size_t)to->columns * sizeof(float),
                               "importance", false),
        fpg_footprint_of_scales(from, "the source's scales", false),
        fpg_footprint_of_tensor_scale(from, "the source's scale", false),
        fpg_footprint_of_elements(from, "the source", false),
    };
    return fpg_check_disjoint(operands, FPG_COUNT(operands) - is_in_place);
}

// A scaled format's elements saturate by default. Inf stays Inf or NaN if the element's own spec
// says so, unless Inf makes the block's scale NaN: then no element ever has to encode it.
fpg_status fpg_rounded_element(const fpg_format *format, const fpg_cast_options *options,
                               const fpg_format **element) {
    if (!fpg_is_scaled(format)) {
        return fpg_format_with(format, options->rounding, options->saturation, element);
    }
    const fpg_description *d = &fpg_element_of(format)->description;
    const bool meets_infinity = !format->rule.marks_nan || options->given_scales == FPG_GIVEN_ALL;
    const bool keeps_infinity = meets_infinity && d->saturation != FPG_SATURATE_ON &&
                                (d->infinity || d->nan != FPG_NAN_NONE);
    const fpg_saturation own = keeps_infinity ? FPG_SATURATE_KEEP_INF : FPG_SATURATE_ON;
    return fpg_format_with(fpg_element_of(format), options->rounding,
                           options->saturation ? options->saturation : own, element);
}

static fpg_status read_rounding(const fpg_format *to, const fpg_cast_options *options,
                                fpg_cast_call *call) {
    if (!options->through) {
        return fpg_rounded_element(to, options, &call->to);
    }
    FPG_TRY(fpg_rounded_element(options->through, options, &call->through));
    const fpg_rounding unseeded =
        fpg_is_stochastic(to) ? FPG_ROUND_NEAREST_EVEN : FPG_ROUND_DEFAULT;
    return fpg_format_with(to, unseeded, FPG_SATURATE_DEFAULT, &call->to);
}

// With `block: tensor`, `through_scale` holds each matrix's block scale. Otherwise it is the tensor
// scale, and any block scales are used without being stored.
static fpg_quantisation quantisation_of_through(const fpg_cast_options *options) {
    const fpg_block_scales each_matrix = {.data = (uint8_t *)options->through_scale,
                                          .batch_stride = sizeof(float)};
    return fpg_if_scaled(options->through) && !options->through->rule.block_rows
               ? (fpg_quantisation){.blocks = each_matrix}
               : (fpg_quantisation){.tensor_scale = options->through_scale};
}

fpg_status fpg_read_cast_as_shaped(const fpg_tensor *source, const fpg_tensor *destination,
                                   const fpg_cast_options *options, fpg_purpose purpose,
                                   fpg_cast_call *call) {
    fpg_tensor from;
    fpg_tensor to;
    fpg_cast_options ours;
    const bool scales_only = purpose == FPG_TO_CHOOSE_SCALES || purpose == FPG_TO_PLAN_SCALES;
    FPG_TRY(fpg_read_tensor(source, &from, fpg_only_plans(purpose) ? FPG_TO_PLAN : FPG_TO_RUN,
                            "source"));
    FPG_TRY(fpg_read_tensor(destination, &to, purpose, "destination"));
    FPG_TRY(fpg_read_struct(options, &ours, sizeof ours, "options"));
    const fpg_format **rounded = ours.through ? &ours.through : &to.format;
    FPG_TRY(fpg_format_with_rule(*rounded, ours.scale_rule, rounded));
    FPG_TRY(check_pair(&from, &to));
    FPG_TRY(check_arithmetic(&from, &to, &ours));
    FPG_TRY(scales_only ? check_has_scales_to_choose(&to, &ours) : FPG_OK);
    FPG_TRY(check_scaling(&to, &ours, purpose));
    *call = (fpg_cast_call){.scales_only = scales_only};
    FPG_TRY(read_rounding(to.format, &ours, call));
    FPG_TRY(fpg_rng_for(&to, ours.seed, ours.offset, ours.offset_counter, &call->params.rng));
    if (to.transposed) {
        from = fpg_transpose(from);
        to = fpg_transpose(to);
    }
    call->from = fpg_element_of(from.format);
    call->from_scaled = fpg_if_scaled(from.format);
    call->scaled = fpg_if_scaled(ours.through ? ours.through : to.format);
    call->given = ours.given_scales;
    call->is_unseeded = !scales_only && fpg_is_stochastic(fpg_rounded_by(call)) &&
                        fpg_is_unseeded(ours.seed, ours.offset, ours.offset_counter);
    call->device = to.device;
    call->stream = ours.stream;
    call->params.shape = fpg_shape_of(&to);
    call->params.source = fpg_view_of(&from);
    call->params.destination = fpg_view_of(&to);
    call->params.through = quantisation_of_through(&ours);
    call->params.amax = ours.amax;
    call->params.importance = ours.given_scales == FPG_GIVEN_ALL ? NULL : ours.importance;
    call->params.history = ours.history ? ours.history->state : NULL;
    return !fpg_only_plans(purpose) && !fpg_is_empty(&to) ? check_overlap(&from, &to, &ours, call)
                                                          : FPG_OK;
}

fpg_status fpg_read_cast(const fpg_tensor *source, const fpg_tensor *destination,
                         const fpg_cast_options *options, fpg_purpose purpose,
                         fpg_cast_call *call) {
    FPG_TRY(fpg_read_cast_as_shaped(source, destination, options, purpose, call));
    fpg_flatten_cast(call);
    return FPG_OK;
}
