// GPTQ (Frantar et al., 2022) for any format: rounds a weight's columns one after another, and lets
// the later columns make up for the errors of the earlier ones.
//
// With the errors e = w - q of a row, and the Hessian H of the layer's inputs, the loss is e H e^T.
// Factor H as (I + F)^T D (I + F), with F strictly lower triangular and D diagonal. The loss is
// then the sum of D[j] (t[j] - q[j])^2, where the target t[j] = w[j] + the sum of F[j][i] e[i] over
// i < j. So each q[j] is the value nearest to its target. This is the form that QuIP calls LDLQ.
//
// Coordinate descent then rounds each column again, with all the others fixed. Its target is the
// same sum over every i but j, with H[j][i] / H[j][j] in place of F.
#pragma once

#include "base/error.h"

// Without an `order`, the scales are searched and each weight is rounded to nearest. Every other
// array is indexed by a column's place in `order`, and the matrices are square.
typedef struct fpg_gptq_problem {
    const int64_t *order;  // the columns, in the order in which they are rounded
    const float *pivots;   // D, which weights the search for scales
    const float *feedback; // F
    const float *descent;  // H[j][i] / H[j][j], with zeros on the diagonal
    int sweeps;            // of coordinate descent
    // Each block's scale is searched on its targets, once the earlier blocks have been rounded.
    // `order` must keep a block's columns together, and a block must lie within a row.
    bool rechooses_scales;
} fpg_gptq_problem;

// Both tensors are one row-major matrix on the CPU, and `weights` is f32. It writes the elements
// and the block scales, and takes any tensor scale as given. The threads do not affect the result.
fpg_status fpg_gptq(const fpg_tensor *weights, const fpg_tensor *destination,
                    const fpg_gptq_problem *problem);
