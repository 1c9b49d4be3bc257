/* The innermost loops. loops.c is compiled once for each vector level; select.c picks one.
 *
 * A panel is a row-major buffer whose row length `ld` is a multiple of 8, padded with zeros. */
#ifndef FASTREG_SIMD_H
#define FASTREG_SIMD_H
#include <stddef.h>
#include <stdint.h>

#define STRIP 24 /* a wide panel is held as strips of this many columns, each a panel of its own */
#define SKETCH_WIDTH 32
#define ABREAST 8 /* problems that are solved side by side; their arrays have this many columns */
#define ENTRIES_AHEAD 32 /* a sparse column's residuals are prefetched this many entries early */
#define CACHED_COLUMNS 12 /* skinny.h takes so many at a time, and fetches the next */
#define LEVELS_AHEAD 32  /* a level's row of a table is prefetched this many rows early */

/* A family of losses.h and its parameters, in the order of `LossKernel.code`. */
typedef struct {
    int family;
    union {
        double parameters[4];
        struct { double curvature_left, curvature_right, delta; };      /* quadratic */
        struct { double slope_left, slope_right, epsilon, smoothing; }; /* hinge */
        struct { double df, scale; };                                   /* student */
        double cutoff;                                                  /* bisquare */
    };
} loss_t;

enum { FLOAT64, FLOAT32, INT8, UINT8 };

/* Where a row's entries lie: `step` bytes apart, or at `step * columns[j]`. */
typedef struct {
    ptrdiff_t step;
    const ptrdiff_t *columns;
    int type;
    /* What to prefetch: this many places on in the list of rows, and then this many bytes on. */
    ptrdiff_t rows_ahead, bytes_ahead;
} layout_t;

/* What to prefetch during a product of m rows: so many bytes from each of m addresses, if any. */
typedef struct {
    const char **rows;
    ptrdiff_t bytes;
} ahead_t;

/* A CSC matrix of n rows, with its columns' means and standard deviations and their penalties. */
typedef struct {
    ptrdiff_t n;
    const double *data;
    const int *indices;
    const ptrdiff_t *indptr;
    const double *mean, *std, *l1, *l2, *lower, *upper;
} columns_t;

/* The levels of some rows: for each of `count` factors, `step` apart, codes that begin at `low`. */
typedef struct {
    const int *codes;
    ptrdiff_t count, step, rows, low;
} levels_t;

/* Groups of consecutive cells, each with its levels and a weight. Weights of null are ones. */
typedef struct {
    ptrdiff_t groups;
    const ptrdiff_t *starts;
    levels_t levels;
    const double *weights;
} cells_t;

typedef struct {
    const char *name;
    int lanes;
    /* panel[i, :p] = rows[i] - shift */
    void (*pack)(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                 const double *shift, double *panel, ptrdiff_t ld);
    /* panel[i, :] *= factors[i] */
    void (*scale)(double *panel, ptrdiff_t m, ptrdiff_t ld, const double *factors);
    /* out = panel[:m, :width].T, both sizes rounded up to 8 */
    void (*transpose)(const double *panel, ptrdiff_t m, ptrdiff_t width, ptrdiff_t ld, double *out,
                      ptrdiff_t out_ld);
    /* out = panel @ vector, with the entries of the panel squared on request */
    void (*multiply)(const double *panel, ptrdiff_t m, ptrdiff_t ld, const double *vector,
                     int squared, double *out);
    /* out += factors @ panel */
    void (*accumulate)(const double *panel, ptrdiff_t m, ptrdiff_t ld, const double *factors,
                       double *out);
    /* With w, y = factors[i]: out[:3] += the sums of w * panel, w * panel² and w * y * panel */
    void (*column_sums)(const double *panel, ptrdiff_t m, ptrdiff_t ld, const double *factors,
                        double *out, ptrdiff_t out_ld);
    /* out[:k, :ld] += left[:, :k].T @ panel, k rounded up to 2; if `lower`, one triangle will do */
    void (*cross)(const double *left, ptrdiff_t left_ld, ptrdiff_t k, const double *panel,
                  ptrdiff_t ld, ptrdiff_t m, double *out, ptrdiff_t out_ld, int lower,
                  ahead_t ahead);
    /* out += left.T @ right, for two whole strips */
    void (*cross_strips)(const double *left, const double *right, ptrdiff_t m, double *out,
                         ptrdiff_t out_ld);
    /* out[:m] = left[:m, :depth] @ right, m rounded up to 4; out and right are panels */
    void (*product)(const double *left, ptrdiff_t left_ld, ptrdiff_t m, ptrdiff_t depth,
                    const double *right, ptrdiff_t ld, double *out);
    /* out[:k, :p] = panel[:, :k].T @ (X - shift), for p columns of a CSC matrix */
    void (*gather)(const double *data, const int *indices, const ptrdiff_t *indptr,
                   const double *shift, ptrdiff_t p, const double *panel, ptrdiff_t ld,
                   ptrdiff_t k, double *out, ptrdiff_t out_ld);
    /* In double-double, for m rows held by column: residual = (row - shift) @ vector; then but for
     * the last column, (high, low) += weight * residual * (row - shift). Returns the weighted sum
     * of squared residuals. It overwrites 2 m `weights`. */
    double (*compensated)(const double *columns, ptrdiff_t width, ptrdiff_t m, const double *shift,
                          const double *vector, double *weights, double *high, double *low);
    /* x @ y in double-double: the result plus `error` */
    double (*exact_dot)(const double *x, const double *y, ptrdiff_t m, double *error);
    /* The loss and its first two derivatives, at each residual */
    void (*loss)(loss_t loss, const double *residual, ptrdiff_t m, double *value,
                 double *derivative, double *curvature);
    /* residual = y - y_shift - fitted; weighted_dual = weight * derivative;
     * values += weight * loss; squares += weight * derivative² */
    void (*loss_of_fit)(loss_t loss, const double *y, double y_shift, const double *fitted,
                        const double *weights, ptrdiff_t m, double *residual,
                        double *weighted_dual, double *values, double *squares);
    /* A hinge's value and Fenchel-Young gap; and a 1 for each dual that is no subgradient within
     * rounding * row_norms of its residual. Returns how many are not. */
    ptrdiff_t (*check_duals)(loss_t loss, const double *residual, const double *dual,
                             const double *row_norms, double rounding, ptrdiff_t m, double *value,
                             double *gap, double *stray);
    /* List the residuals whose size is within ends[:2] or ends[2:], and return how many. For the
     * others below ends[0], sums += their weights (ones, if null) and weighted squares. */
    ptrdiff_t (*sizes_in_bands)(const double *residual, const double *weights, ptrdiff_t m,
                                const double *ends, ptrdiff_t *places, double *sums);
    double (*dot)(const double *x, const double *y, ptrdiff_t m);
    void (*axpy)(double factor, const double *x, double *y, ptrdiff_t m);
    /* out = (panel - mean) * scale * roots[:, None], rounded, for pairs of rows of SKETCH_WIDTH */
    void (*quantise)(const double *panel, ptrdiff_t pairs, const double *mean, const double *scale,
                     const double *roots, int32_t *out);
    /* out = vectors.T @ block, for such pairs of rows; those of `vectors` are k wide */
    void (*sketch_product)(const int32_t *block, ptrdiff_t pairs, const int32_t *vectors,
                           ptrdiff_t k, int32_t *out);
    /* out = (sums moved from zero by margin) * unit * units, for SKETCH_WIDTH of them; unclear += 1
     * where the margin leaves open whether their size passes alpha * limits */
    void (*inflate)(const int32_t *sums, double margin, double unit, const double *units,
                    double alpha, const double *limits, double *out, double *unclear);
    /* out[:m] -= factors @ rows, for `count` of each */
    void (*subtract_rows)(const double *const *rows, const double *factors, ptrdiff_t count,
                          double *out, ptrdiff_t m);
    /* x = lower⁻¹ x for `count` vectors, ld apart, whose entries before `first` are done */
    void (*forward)(const double *lower, ptrdiff_t ld, ptrdiff_t first, ptrdiff_t size, double *x,
                    ptrdiff_t count);
    /* x = lower⁻ᵀ x */
    void (*backward)(const double *lower, ptrdiff_t ld, ptrdiff_t size, double *x);
    /* For each column x of a strip: out = weights @ z², where z[j] = x[j] - lower[j] * z[j - 1] */
    void (*bidiagonal_squares)(const double *strip, ptrdiff_t m, const double *lower,
                               const double *weights, double *out);
    /* residual -= X[:, columns] @ changes. The residual has its mean as one more row. */
    void (*subtract_columns)(columns_t X, const ptrdiff_t *columns, ptrdiff_t count,
                             const double *changes, double *residual);
    /* An epoch of coordinate descent on some columns. It writes their standardised `steps`, unless
     * that is null, and raises the rows of `worst` to the violations over std, and over l1. */
    void (*descend_abreast)(columns_t X, const ptrdiff_t *columns, ptrdiff_t count,
                            const double *alphas, double *coefs, double *residual, double *steps,
                            double *worst);
    /* `dot` and `axpy` for each of ABREAST columns of m rows */
    void (*dot_abreast)(const double *x, const double *y, ptrdiff_t m, double *out);
    void (*axpy_abreast)(const double *factors, const double *x, double *y, ptrdiff_t m);
    /* Pairs of rows of bytes, in `width` columns from `first`, as a block for `sketch_product` */
    void (*pair_bytes)(const char *const *rows, ptrdiff_t pairs, ptrdiff_t first, ptrdiff_t width,
                       layout_t layout, int32_t *out);
    /* panel[:m, :count] = columns[:, start:start + m].T - shift, for columns stored apart */
    void (*pack_apart)(const double *const *columns, ptrdiff_t count, ptrdiff_t start, ptrdiff_t m,
                       const double *shift, double *panel, ptrdiff_t ld);
    /* Raise each of `out` to the largest square in its column. */
    void (*largest_squares)(const double *panel, ptrdiff_t m, ptrdiff_t ld, double *out);
    /* out = panel[:m, :p], contiguous */
    void (*unpad)(const double *panel, ptrdiff_t m, ptrdiff_t ld, ptrdiff_t p, double *out);
    /* For a panel of the m rows from `start` on, and a table whose rows are as long: add each row,
     * times its factor (1, if null), to the table at its levels; or take those from the row. */
    void (*add_to_levels)(const double *panel, ptrdiff_t m, ptrdiff_t ld, levels_t levels,
                          ptrdiff_t start, const double *factors, double *table);
    void (*subtract_levels)(const double *table, ptrdiff_t ld, levels_t levels, ptrdiff_t start,
                            ptrdiff_t m, double *panel);
    /* As add_to_levels, for the entries start:stop of one vector. */
    void (*add_vector_to_levels)(const double *vector, const double *factors, levels_t levels,
                                 ptrdiff_t start, ptrdiff_t stop, double *sums);
    /* out[group, :ABREAST] -= the weighted mean over its cells of the sum of x at their levels */
    void (*subtract_means)(cells_t cells, const double *x, double *out, ptrdiff_t ld);
    /* Turn each group's ABREAST sums into means, take weight * mean from the table at each level of
     * each cell, and write the squares that the means explain. */
    void (*eliminate_groups)(cells_t cells, const double *inverse_totals, double *sums,
                             ptrdiff_t ld, double *table, double *explained);
    /* Add a group's part of -S, in one factor's rows and the `width` columns of the factors from
     * `first` on. Their levels begin at `split`, and the group's weights in those are `sums`. */
    void (*add_border)(cells_t cells, ptrdiff_t group, int factor, int first, ptrdiff_t split,
                       const double *sums, double per_total, ptrdiff_t width, ptrdiff_t ld,
                       double *table);
    /* out += S @ x, for the Schur complement of cells.pyx and ABREAST columns */
    void (*schur_product)(cells_t cells, const double *x, double *out);
    /* For `count` columns and `lanes` vectors, all of length ld: their products, with a row for each
     * vector; and each vector plus the columns times its row of factors. */
    void (*single_dots)(const float *columns, ptrdiff_t count, const float *vectors,
                        ptrdiff_t lanes, ptrdiff_t ld, double *out, ptrdiff_t out_ld);
    void (*single_axpys)(const float *columns, ptrdiff_t count, const float *factors,
                         ptrdiff_t factors_ld, float *vectors, ptrdiff_t lanes, ptrdiff_t ld);
    void (*double_dots)(const double *columns, ptrdiff_t count, const double *vectors,
                        ptrdiff_t lanes, ptrdiff_t ld, double *out, ptrdiff_t out_ld);
    void (*double_axpys)(const double *columns, ptrdiff_t count, const double *factors,
                         ptrdiff_t factors_ld, double *vectors, ptrdiff_t lanes, ptrdiff_t ld);
} simd_t;

extern const simd_t *simd;
#endif
