// Transcoding moves a quantised weight to another format without changing any value, by keeping its
// scales. It is possible when both formats have the same blocks, and the new element holds every
// value of the old one. Integers and tables may also move:
//
// - to smaller blocks, which repeat their scale;
// - to another format of scales or zero points, if it holds those that the weight has;
// - to another range, along with their zero points: uint4 with zero points of 8 becomes int4.
#pragma once

#include "checkpoint/quantise/loader.h"

typedef struct fpg_transcoding {
    // How to read the stored elements: their format, with each value divided by 2^doublings. It is
    // NULL if the weight cannot be transcoded.
    const fpg_format *element;
    int doublings; // the scales are multiplied by 2^doublings to make up for that

    float shift;        // is added to each element and each zero point
    uint8_t codes[256]; // the new code for each old one, if there is a shift
} fpg_transcoding;

// In the result, blocks restart every `matrix_rows` rows. This may read the weight's scales.
fpg_transcoding fpg_plan_transcoding(const fpg_weight *weight, int64_t matrix_rows,
                                     const fpg_format *format);

// Transcodes a rectangle of whole blocks, which fpg_load_values has just loaded.
fpg_status fpg_transcode_rect(fpg_transcoding transcoding, const fpg_loader *loader, fpg_rect rect,
                              const fpg_tensor *result);
