// The shapes of a stored weight's parts, which are the same in every layout that fpgen writes.
#include "checkpoint/layouts/support/weight_arrays.h"

#include "fpgen/kernels/params/kernel_params.h"

void fpg_add_part(fpg_weight_arrays *arrays, const char *suffix, const fpg_dtype *dtype,
                  fpg_entry shape) {
    shape.dtype = dtype;
    shape.bytes = fpg_measure_entry(&shape) ? shape.bytes : -1; // which no real array matches
    arrays->suffixes[arrays->count] = suffix;
    arrays->parts[arrays->count++] = shape;
    arrays->bytes += shape.bytes;
}

static int64_t matrix_rows_of(const fpg_stored_weight *stored) {
    const fpg_entry *shape = &stored->entry;
    return stored->is_stacked && shape->rank > 2 ? shape->shape[shape->rank - 2]
                                                 : fpg_rows_of(shape);
}

fpg_entry fpg_scale_matrix_of(const fpg_stored_weight *stored) {
    const fpg_format *format = stored->format;
    const int64_t matrix_rows = matrix_rows_of(stored);
    const int64_t matrices = matrix_rows ? fpg_rows_of(&stored->entry) / matrix_rows : 1;
    return (fpg_entry){
        .rank = 2,
        .shape = {matrices * fpg_blocks_in(matrix_rows, format->rule.block_rows),
                  fpg_blocks_in(fpg_columns_of(&stored->entry), format->rule.block_columns)}};
}

fpg_weight fpg_weight_in(const fpg_stored_weight *stored,
                         const fpg_array *const parts[FPG_MAX_PARTS]) {
    const fpg_entry *shape = &stored->entry;
    const fpg_format *format = stored->format;
    const int64_t rows = fpg_rows_of(shape);
    const int64_t columns = fpg_columns_of(shape);
    fpg_weight w = {.entry = *shape,
                    .rows = rows,
                    .columns = columns,
                    .element = fpg_element_of(format),
                    .recorded = format,
                    .is_transposed = stored->is_transposed,
                    .elements = fpg_words_in(parts[0], columns, fpg_storage_bits(format))};
    w.entry.dtype = parts[0]->entry.dtype;
    if (fpg_is_scaled(format)) {
        const fpg_rule *rule = &format->rule;
        w.scale = fpg_scale_of(format);
        w.scales = fpg_words_in(parts[1], fpg_blocks_in(columns, rule->block_columns),
                                8 * fpg_scale_entry_bytes(format));
        w.offset = fpg_offset_of(format);
        w.is_zero_point = rule->is_zero_point;
        w.matrix_rows = matrix_rows_of(stored);
        w.block_rows = rule->block_rows ? rule->block_rows : w.matrix_rows;
        w.block_columns = rule->block_columns ? rule->block_columns : columns;
        w.tensor_scale = rule->has_tensor_scale ? parts[2] : NULL;
    }
    return w;
}

fpg_stored_weight fpg_stored_weight_of(const fpg_weight *weight) {
    return (fpg_stored_weight){.entry = weight->entry,
                               .format = weight->recorded ? weight->recorded : weight->element,
                               .is_transposed = weight->is_transposed,
                               .is_stacked = weight->scale && weight->matrix_rows != weight->rows};
}
