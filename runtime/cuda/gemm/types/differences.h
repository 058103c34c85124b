// The values of element - zero point in a scaled format that has zero points.
#pragma once

#include "format/format.h"

// What a type needs to hold every element, every zero point, and every difference of the two.
fpg_span fpg_difference_span(const fpg_format *scaled);
