/* The loops of simd.h, compiled once for each vector level. The order of the parts matters. */
#include "simd.h"
#include "vector.h"

#include "abreast.h"
#include "exact.h"
#include "packing.h"
#include "products.h"
#include "levels.h"
#include "cells.h"
#include "pointwise.h"
#include "sketch.h"
#include "triangles.h"

#define real float
#define NAMED(name) single_##name
#define REAL_FMA SINGLE_FMA
#define REAL_TOTAL single_total
#include "skinny.h"

#define real double
#define NAMED(name) double_##name
#define REAL_FMA FMA
#define REAL_TOTAL total
#include "skinny.h"

const simd_t TABLE = {
    LEVEL, LANES, pack, scale, transpose, multiply, accumulate, column_sums, cross, cross_strips,
    product, gather, compensated, exact_dot, loss_loop, loss_of_fit, check_duals, sizes_in_bands,
    dot, axpy, quantise, sketch_product, inflate, subtract_rows, forward, backward,
    bidiagonal_squares, subtract_columns, descend_abreast, dot_abreast, axpy_abreast, pair_bytes,
    pack_apart, largest_squares, unpad, add_to_levels, subtract_levels, add_vector_to_levels,
    subtract_means, eliminate_groups, add_border, schur_product, single_dots, single_axpys,
    double_dots, double_axpys,
};
