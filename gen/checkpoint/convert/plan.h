// The plan of a conversion: what becomes of each weight, decided from the headers and any
// scales, before anything is written. `--dry-run` prints it, and convert.h carries it out.
#pragma once

#include "checkpoint/convert/conversion.h"

// Free the conversion even if this fails.
fpg_status fpg_plan_conversion(const fpg_selection *selection, fpg_conversion *conversion);
void fpg_free_conversion(fpg_conversion *conversion);

// The name of the output's layout, for reports. NULL if only plain tensors are written.
const char *fpg_planned_layout_name(const fpg_conversion *conversion);

// ---- The plan for the weight with this index ----

// Whether the input holds it with its last two dimensions swapped, compared with the loaded model.
bool fpg_is_read_transposed(const fpg_conversion *conversion, size_t index);

// Its shape and format in the output.
fpg_stored_weight fpg_planned_weight(const fpg_conversion *conversion, size_t index);

// The arrays that it becomes. A weight that is left as it is keeps its arrays and their names.
fpg_weight_arrays fpg_planned_arrays(const fpg_conversion *conversion, size_t index);

// The name of one of those arrays, or NULL if memory has run out. The caller frees it.
char *fpg_planned_name(const fpg_conversion *conversion, size_t index,
                       const fpg_weight_arrays *arrays, size_t part);

// In a folder, all its arrays go to the shard that held its elements.
size_t fpg_planned_shard(const fpg_conversion *conversion, size_t index);
