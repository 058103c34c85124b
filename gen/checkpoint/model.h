// A checkpoint that has been opened: a safetensors file, a Hugging Face folder or a .npy file.
//
// An *array* is a tensor as a file holds it. A *weight* is a tensor as the model's user thinks of
// it, and has one or more arrays as its *parts*. An NVFP4 layer, for example, is:
//
//     weight  fc.weight [N, K]  =  elements      fc.weight_packed        U8      [N, K/2]
//                                  scales        fc.weight_scale         F8_E4M3 [N, K/16]
//                                  tensor scale  fc.weight_global_scale  F32     [1]
//
// Every array belongs to one weight, so a bias or a table of indices is a weight too. Only headers
// are in memory. fpg_open_model, in layouts/open.h, opens a model.
#pragma once

#include "base/files.h"
#include "base/text.h"
#include "checkpoint/array.h"
#include "checkpoint/model_type.h"

enum {
    FPG_MAX_PARTS = 3,        // in fpgen's layout
    FPG_MAX_FOREIGN_PARTS = 5 // in any layout
};

typedef struct fpg_weight {
    // The weight's name and shape, its elements' dtype, and the bytes of all its parts.
    fpg_entry entry;
    int64_t rows, columns;      // every dimension but the last counts as rows
    const fpg_format *element;  // NULL for integers without scales, booleans and complex numbers
    const fpg_format *recorded; // the full format, if the weight is in fpgen's layout
    fpg_word_matrix elements;
    fpg_layer layer;          // what the model type says of it, or zero
    bool is_transposed;       // the user's tensor has the last two dimensions of `entry` swapped
    bool is_activation_scale; // it serves only quantised activations or a quantised KV cache
    bool is_unrelated;        // it is declared to be no part of the quantised weight beside it

    // The rest is zero unless the weight has scales.
    const fpg_format *scale;
    fpg_word_matrix scales;
    int64_t block_rows, block_columns;
    int64_t matrix_rows;           // blocks restart after this many rows, as in a stack of experts
    const fpg_array *tensor_scale; // one f32, or NULL
    bool divides;                  // values are divided by the tensor scale, and not multiplied

    // The format of each block's zero point or offset, or NULL. Unless `zero_points` has an array,
    // each word of `scales` is a scale followed by one of these.
    const fpg_format *offset;
    bool is_zero_point;
    fpg_word_matrix zero_points;

    // Only GPTQ and compressed-tensors have these.
    const fpg_array *shape;       // the weight's shape, or NULL
    const fpg_array *group_index; // `g_idx`: one I32 for each column, which is its block; or NULL
    bool runs_along_inputs; // its rows are a layer's outputs, however the model holds the tensor
    bool is_permuted;       // by that index, a block's columns are not consecutive
} fpg_weight;

typedef struct fpg_shard {
    char *path;
    fpg_open_file file;
    json_t *metadata; // or NULL
} fpg_shard;

typedef enum fpg_container {
    FPG_SAFETENSORS_FILE,
    FPG_MODEL_FOLDER,
    FPG_NPY_FILE
} fpg_container;

typedef struct fpg_matrix_shape {
    int64_t rows, columns;
} fpg_matrix_shape;

// One kind of integer weight that a config gives.
typedef struct fpg_integer_scheme {
    int64_t group; // the columns that share a scale, or 0 for all
    int bits;
    bool is_symmetric;
    bool may_permute, needs_index; // whether `g_idx` may permute the columns, and must be there
} fpg_integer_scheme;

// How a `qweight` and its `qzeros` are packed.
typedef enum fpg_qweight_format {
    FPG_NO_QWEIGHTS,
    FPG_GPTQ_UNNAMED, // this is the first format, unless another config names the second
    FPG_GPTQ_V1,
    FPG_GPTQ_V2,
    FPG_AWQ_GEMM
} fpg_qweight_format;

// What a model's configs say of its quantisation.
typedef struct fpg_declared {
    bool is_quantised;
    bool is_foreign; // quantised by another tool than fpgen
    // An unquantised weight may have scales beside it, by which the loader will round it. A
    // calibrated compressed-tensors model is saved so.
    bool may_have_pending_scales;
    bool has_integers, has_kv_scales;
    size_t block_count;
    fpg_matrix_shape blocks[16]; // each block size that a config names
    size_t scheme_count;
    fpg_integer_scheme schemes[32];
    fpg_qweight_format qweight_format;
    bool is_from_gptqmodel;
} fpg_declared;

typedef struct fpg_model {
    const char *path; // the caller's
    fpg_container container;
    size_t shard_count, array_count, count;
    fpg_shard *shards;
    fpg_array *arrays;   // sorted by name
    fpg_weight *weights; // `count` of them, sorted by name
    bool is_untyped;     // a .npy file of raw words
    fpg_declared declared;

    // These are NULL unless the model is a folder that has an index or a config.
    char *index_name, *index_text, *config_text; // the index's text lacks its `weight_map`
    json_t *config;                              // with null for Infinity and NaN
} fpg_model;

void fpg_close_model(fpg_model *model);

// ---- Looking up by name ----

// The name is the first `length` bytes of `stem`, followed by `suffix`. Each returns NULL if there
// is none. fpg_find_part finds only an array that no weight has claimed.
fpg_array *fpg_find_array(const fpg_model *model, const char *stem, size_t length,
                          const char *suffix);
fpg_array *fpg_find_part(const fpg_model *model, const char *stem, size_t length,
                         const char *suffix);
const fpg_weight *fpg_find_weight(const fpg_model *model, const char *stem, size_t length,
                                  const char *suffix);

// ---- Building a model ----

// Sorts arrays or weights by name. Returns the first of two that share a name, or NULL.
const void *fpg_sort_by_name(void *items, size_t count, size_t size);

// A weight that is one array with no scales. `element` may be NULL. The name is not copied.
fpg_weight fpg_plain_weight(const fpg_array *array, const fpg_format *element);

// Adds the weight under the first `length` bytes of its name, and claims its arrays.
fpg_status fpg_add_weight(fpg_model *model, fpg_weight weight, size_t length);

// Whether any array's name ends in `suffix`.
bool fpg_has_array_ending(const fpg_model *model, const char *suffix);

// Whether any array that may hold quantised elements is still unclaimed.
bool fpg_has_unclaimed_codes(const fpg_model *model);

// Fills in each weight's `layer` from the config. fpg_open_model and fpg_close_model call these, so
// they are needed only for a model that is built by hand.
fpg_status fpg_find_layers(fpg_model *model);
void fpg_free_layers(fpg_model *model);

// ---- Views of a weight ----

// Gives its elements, scales, tensor scale and other arrays, and returns how many it has.
size_t fpg_parts_of(const fpg_weight *weight, const fpg_array *parts[FPG_MAX_FOREIGN_PARTS]);

// Only a weight with no scales, whose elements are whole bytes, can be read transposed.
bool fpg_can_transpose(const fpg_weight *weight);

// A view of such a weight with its last two dimensions swapped. `array` is storage for the view,
// and must outlive it.
fpg_weight fpg_transposed_weight(const fpg_weight *weight, fpg_array *array);
