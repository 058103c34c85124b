// The walk of a grid over every element of a tensor. geometry.h has the grid that goes with it.
#pragma once

#include "group.cuh"

// A thread's share of a row: up to FPG_SWEEP_GROUPS groups, `pitch` columns apart.
template <int COUNT>
struct fpg_share {
    int64_t batch, row, column, row_end;
    int pitch;

    FPG_DEVICE bool is_whole() const {
        return column + ((FPG_SWEEP_GROUPS - 1) * pitch + COUNT) <= row_end;
    }

    FPG_DEVICE fpg_place whole_place(int group) const {
        return {batch, row, column + (int64_t)group * pitch, COUNT};
    }

    template <class Visit>
    FPG_DEVICE void for_each_place(Visit visit) const {
        FPG_NO_UNROLL
        for (int group = 0; group < FPG_SWEEP_GROUPS; group++) {
            fpg_place at = whole_place(group);
            if (at.column < row_end) {
                at.count = (int)fpg_smaller(COUNT, row_end - at.column);
                visit(at);
            }
        }
    }
};

template <int COUNT, bool TRANSPOSED, class Visit>
FPG_DEVICE void fpg_sweep(const fpg_shape &shape, Visit visit) {
    const uint32_t width = fpg_sweep_width(shape.columns, COUNT, TRANSPOSED);
    const uint32_t rows = FPG_SWEEP_THREADS >> width;
    const uint32_t down = TRANSPOSED ? fpg_thread() & (rows - 1) : fpg_thread() >> width;
    const uint32_t along = TRANSPOSED ? fpg_thread() / rows : fpg_thread() & ((1u << width) - 1);
    const int pitch = COUNT << width;
    const int64_t span = (int64_t)pitch * FPG_SWEEP_GROUPS;
    const fpg_grid block = fpg_block();
    const fpg_grid blocks = fpg_blocks();
    for (int64_t batch = block.z; batch < shape.batches; batch += blocks.z) {
        for (int64_t row = block.y * rows + down; row < shape.rows;
             row += (int64_t)blocks.y * rows) {
            FPG_NO_UNROLL
            for (int64_t column = block.x * span + (int64_t)along * COUNT; column < shape.columns;
                 column += blocks.x * span) {
                visit(fpg_share<COUNT>{batch, row, column, shape.columns, pitch});
            }
        }
    }
}
