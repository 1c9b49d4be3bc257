/* The loops of simd.h, written once over a vector type whose width the compiler's flags fix. */
#include <math.h>

#include "losses.h"
#include "simd.h"

#if defined(__AVX512F__)
#include <immintrin.h>
#define LEVEL "avx512"
#define LANES 8
#define TILE_VECTORS 4
#define FMA _mm512_fmadd_pd
#elif defined(__AVX2__)
#include <immintrin.h>
#define LEVEL "avx2"
#define LANES 4
#define TILE_VECTORS 3
#define FMA _mm256_fmadd_pd
#else
#define LEVEL "baseline"
#define LANES 2
#define TILE_VECTORS 2
#define FMA(a, b, c) ((a) * (b) + (c))
#endif

#define TILE_ROWS 4
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
/* Into the second-level cache: requests for the first wait on its few miss buffers. */
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define AT(pointer) (*(vec *)(pointer))

typedef double vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef float vec32 __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE vec splat(double x) { return x - (vec){0}; }

INLINE double total(vec v) {
#if LANES == 8
    return _mm512_reduce_add_pd(v);
#elif LANES == 4
    return (v[0] + v[2]) + (v[1] + v[3]);
#else
    return v[0] + v[1];
#endif
}

INLINE double entry(const char *address, int single) {
    return single ? *(const float *)address : *(const double *)address;
}

INLINE void pack_contiguous(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                            int single, const double *shift, double *panel, ptrdiff_t ld) {
    const ptrdiff_t size = single ? 4 : 8;
    for (ptrdiff_t i = 0; i < m; i++, panel += ld) {
        const char *row = rows[i], *later = rows[i + layout.rows_ahead] + layout.bytes_ahead;
        for (ptrdiff_t next = 0; next < p; next += LANES) {
            ptrdiff_t j = next > p - LANES ? p - LANES : next; /* the last vector overlaps */
            PREFETCH(later + size * next);
            vec x = single ? __builtin_convertvector(*(const vec32 *)(row + 4 * j), vec)
                           : AT(row + 8 * j);
            AT(panel + j) = x - AT(shift + j);
        }
    }
}

INLINE void pack_scattered(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                           int single, const double *shift, double *panel, ptrdiff_t ld) {
    /* Eight columns at a time fill a cache line of the panel, and keep few streams open in X. */
    for (ptrdiff_t first = 0; first < p; first += 8) {
        ptrdiff_t offsets[8], count = p - first < 8 ? p - first : 8;
        for (ptrdiff_t j = 0; j < count; j++)
            offsets[j] = layout.step * (layout.columns ? layout.columns[first + j] : first + j);
        for (ptrdiff_t i = 0; i < m; i++) {
            double *out = panel + i * ld + first;
            if (i % 8 < count) PREFETCH(rows[i] + offsets[i % 8] + layout.bytes_ahead);
            if (count == 8) {
                UNROLL for (int j = 0; j < 8; j++)
                    out[j] = entry(rows[i] + offsets[j], single) - shift[first + j];
            } else {
                for (int j = 0; j < count; j++)
                    out[j] = entry(rows[i] + offsets[j], single) - shift[first + j];
            }
        }
    }
}

INLINE void pack_chosen(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout, int single,
                        const double *shift, double *panel, ptrdiff_t ld) {
    for (ptrdiff_t i = 0; i < m; i++, panel += ld) {
        const char *row = rows[i], *later = rows[i + layout.rows_ahead] + layout.bytes_ahead;
        for (ptrdiff_t j = 0; j < p; j++) {
            ptrdiff_t offset = layout.columns[j] * (single ? 4 : 8);
            PREFETCH(later + offset);
            panel[j] = entry(row + offset, single) - shift[j];
        }
    }
}

static void pack(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                 const double *shift, double *panel, ptrdiff_t ld) {
#define PACK(way) \
    layout.single ? way(rows, m, p, layout, 1, shift, panel, ld) \
                  : way(rows, m, p, layout, 0, shift, panel, ld)
    int row_major = layout.step == (layout.single ? 4 : 8);
    if (row_major && layout.columns) PACK(pack_chosen);
    else if (row_major && p >= LANES) PACK(pack_contiguous);
    else PACK(pack_scattered);
}

static void scale(double *panel, ptrdiff_t m, ptrdiff_t ld, const double *factors) {
    for (ptrdiff_t i = 0; i < m; i++)
        for (ptrdiff_t j = 0; j < ld; j += LANES) AT(panel + i * ld + j) *= factors[i];
}

static double dot(const double *x, const double *y, ptrdiff_t m) {
    vec sums[4] = {0};
    ptrdiff_t j = 0;
    for (; j + 4 * LANES <= m; j += 4 * LANES) {
        UNROLL for (int k = 0; k < 4; k++)
            sums[k] = FMA(AT(x + j + k * LANES), AT(y + j + k * LANES), sums[k]);
    }
    for (; j + LANES <= m; j += LANES) sums[0] = FMA(AT(x + j), AT(y + j), sums[0]);
    double sum = total((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; j < m; j++) sum += x[j] * y[j];
    return sum;
}

static void axpy(double factor, const double *x, double *y, ptrdiff_t m) {
    ptrdiff_t j = 0;
    for (; j + LANES <= m; j += LANES) AT(y + j) = FMA(splat(factor), AT(x + j), AT(y + j));
    for (; j < m; j++) y[j] += factor * x[j];
}

INLINE void multiply_rows(int count, int squared, const double *panel, ptrdiff_t ld,
                          const double *vector, double *out) {
    vec sums[4] = {0};
    for (ptrdiff_t j = 0; j < ld; j += LANES) {
        UNROLL for (int i = 0; i < count; i++) {
            vec x = AT(panel + i * ld + j);
            if (squared) x *= x;
            sums[i] = FMA(x, AT(vector + j), sums[i]);
        }
    }
    UNROLL for (int i = 0; i < count; i++) out[i] = total(sums[i]);
}

static void multiply(const double *panel, ptrdiff_t m, ptrdiff_t ld, const double *vector,
                     int squared, double *out) {
#define ROWS(count)                                                      \
    squared ? multiply_rows(count, 1, panel + i * ld, ld, vector, out + i) \
            : multiply_rows(count, 0, panel + i * ld, ld, vector, out + i)
    ptrdiff_t i = 0;
    for (; i + 4 <= m; i += 4) ROWS(4);
    for (; i < m; i++) ROWS(1);
}

/* One register tile of left.T @ panel. It is summed apart from `out`, which keeps the rounding of
 * a long sum small. */
INLINE void tile(int height, int width, const double *left, ptrdiff_t left_ld,
                 const double *panel, ptrdiff_t ld, ptrdiff_t m, double *out, ptrdiff_t out_ld,
                 ahead_t ahead) {
    vec sums[TILE_ROWS][TILE_VECTORS] = {0};
    UNROLL for (int a = 0; a < height && height > 1; a++) {
        UNROLL for (int j = 0; j < width * LANES; j += 8) __builtin_prefetch(out + a * out_ld + j, 1);
    }
    for (ptrdiff_t i = 0; i < m; i++, left += left_ld, panel += ld) {
        vec x[TILE_VECTORS];
        if (ahead.rows) PREFETCH(ahead.rows[i] + ahead.bytes);
        if (height > 1) __builtin_prefetch(left + 8);
        UNROLL for (int b = 0; b < width; b++) x[b] = AT(panel + b * LANES);
        UNROLL for (int a = 0; a < height; a++) {
            vec factor = splat(left[a]);
            UNROLL for (int b = 0; b < width; b++) sums[a][b] = FMA(factor, x[b], sums[a][b]);
        }
    }
    UNROLL for (int a = 0; a < height; a++) {
        UNROLL for (int b = 0; b < width; b++) AT(out + a * out_ld + b * LANES) += sums[a][b];
    }
}

INLINE void tile_of_width(int height, ptrdiff_t width, const double *left, ptrdiff_t left_ld,
                          const double *panel, ptrdiff_t ld, ptrdiff_t m, double *out,
                          ptrdiff_t out_ld, ahead_t ahead) {
#define WIDTH(w)                         \
    if (w <= TILE_VECTORS && width == w) \
        tile(height, w, left, left_ld, panel, ld, m, out, out_ld, ahead);
    WIDTH(1) WIDTH(2) WIDTH(3) WIDTH(4)
}

INLINE ptrdiff_t vectors_from(ptrdiff_t j, ptrdiff_t ld) {
    return (ld - j) / LANES < TILE_VECTORS ? (ld - j) / LANES : TILE_VECTORS;
}

static void accumulate(const double *panel, ptrdiff_t m, ptrdiff_t ld, const double *factors,
                       double *out) {
    for (ptrdiff_t j = 0; j < ld; j += TILE_VECTORS * LANES)
        tile_of_width(1, vectors_from(j, ld), factors, 1, panel + j, ld, m, out + j, 0,
                      (ahead_t){0});
}

static void column_sums(const double *panel, ptrdiff_t m, ptrdiff_t ld, const double *factors,
                        double *out, ptrdiff_t out_ld) {
    for (ptrdiff_t j = 0; j < ld; j += LANES) {
        vec sum = {0}, squares = {0}, products = {0};
        for (ptrdiff_t i = 0; i < m; i++) {
            vec x = AT(panel + i * ld + j), weighted = x * factors[2 * i];
            sum += weighted;
            squares = FMA(weighted, x, squares);
            products = FMA(weighted, splat(factors[2 * i + 1]), products);
        }
        AT(out + j) += sum, AT(out + out_ld + j) += squares, AT(out + 2 * out_ld + j) += products;
    }
}

static void cross(const double *left, ptrdiff_t left_ld, ptrdiff_t k, const double *panel,
                  ptrdiff_t ld, ptrdiff_t m, double *out, ptrdiff_t out_ld, int upper,
                  ahead_t ahead) {
    /* A tile in every few fetches a line of each row ahead: a burst would stall the arithmetic. */
    const ptrdiff_t tiles = k * ld / (TILE_ROWS * TILE_VECTORS * LANES) >> upper;
    ptrdiff_t fetched = 0, due = tiles;
    for (ptrdiff_t j = 0; j < ld; j += TILE_VECTORS * LANES) {
        ptrdiff_t width = vectors_from(j, ld);
        for (ptrdiff_t a = 0; a < k; a += TILE_ROWS, due += ahead.bytes / 64 + 1) {
            ptrdiff_t skip = upper && a > j ? (a - j) / LANES : 0, first = j + skip * LANES;
            if (skip >= width) break;
#define TILE(...)                                                                    \
    tile_of_width(TILE_ROWS, width - skip, left + a, left_ld, panel + first, ld, m, \
                  out + a * out_ld + first, out_ld, (ahead_t){__VA_ARGS__})
            if (ahead.rows && fetched < ahead.bytes && due >= tiles) {
                TILE(ahead.rows, fetched);
                fetched += 64, due -= tiles;
            } else {
                TILE(0);
            }
        }
    }
}

INLINE void product_tile(int width, const double *left, ptrdiff_t left_ld, ptrdiff_t depth,
                         const double *right, ptrdiff_t ld, double *out) {
    vec sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (ptrdiff_t i = 0; i < depth; i++) {
        UNROLL for (int a = 0; a < TILE_ROWS; a++) {
            vec factor = splat(left[a * left_ld + i]);
            UNROLL for (int b = 0; b < width; b++)
                sums[a][b] = FMA(factor, AT(right + i * ld + b * LANES), sums[a][b]);
        }
    }
    UNROLL for (int a = 0; a < TILE_ROWS; a++) {
        UNROLL for (int b = 0; b < width; b++) AT(out + a * ld + b * LANES) = sums[a][b];
    }
}

static void product(const double *left, ptrdiff_t left_ld, ptrdiff_t m, ptrdiff_t depth,
                    const double *right, ptrdiff_t ld, double *out) {
    for (ptrdiff_t j = 0; j < ld; j += TILE_VECTORS * LANES)
        for (ptrdiff_t a = 0; a < m; a += TILE_ROWS) {
#define PRODUCT(w)                                     \
    if (w <= TILE_VECTORS && vectors_from(j, ld) == w) \
        product_tile(w, left + a * left_ld, left_ld, depth, right + j, ld, out + a * ld + j);
            PRODUCT(1) PRODUCT(2) PRODUCT(3) PRODUCT(4)
        }
}

INLINE void gather_lines(int lines, const double *data, const int *indices, const ptrdiff_t *indptr,
                         const double *shift, ptrdiff_t p, const double *panel, ptrdiff_t ld,
                         ptrdiff_t k, double *out, ptrdiff_t out_ld) {
    const ptrdiff_t ahead = 24, last = indptr[p] - 1;
    for (ptrdiff_t j = 0; j < p; j++) {
        vec sums[16 / LANES] = {0};
        double flat[16];
        for (ptrdiff_t i = indptr[j]; i < indptr[j + 1]; i++) {
            const double *row = panel + indices[i] * ld;
            const double *later = panel + indices[i + ahead < last ? i + ahead : last] * ld;
            UNROLL for (int b = 0; b < lines; b++) PREFETCH(later + 8 * b);
            UNROLL for (int b = 0; b < lines * 8 / LANES; b++)
                sums[b] = FMA(splat(data[i] - shift[j]), AT(row + b * LANES), sums[b]);
        }
        UNROLL for (int b = 0; b < lines * 8 / LANES; b++) AT(flat + b * LANES) = sums[b];
        for (ptrdiff_t a = 0; a < k; a++) out[a * out_ld + j] = flat[a];
    }
}

static void gather(const double *data, const int *indices, const ptrdiff_t *indptr,
                   const double *shift, ptrdiff_t p, const double *panel, ptrdiff_t ld,
                   ptrdiff_t k, double *out, ptrdiff_t out_ld) {
    for (; k > 8; k -= 16, panel += 16, out += 16 * out_ld)
        gather_lines(2, data, indices, indptr, shift, p, panel, ld, k < 16 ? k : 16, out, out_ld);
    if (k > 0) gather_lines(1, data, indices, indptr, shift, p, panel, ld, k, out, out_ld);
}

/* The rounding errors of sum = a + b (Knuth) and of product = a * b. */
#define SUM_ERROR(a, b, sum) (((a) - ((sum) - ((sum) - (a)))) + ((b) - ((sum) - (a))))

INLINE vec product_error(vec a, vec b, vec product) {
#if LANES == 2
    return (vec){fma(a[0], b[0], -product[0]), fma(a[1], b[1], -product[1])};
#else
    return FMA(a, b, -product);
#endif
}

/* (high, low) += (row - shift) * (factor + factor_low) */
INLINE void add_exactly(vec row, vec shift, vec factor, vec factor_low, vec *high, vec *low) {
    vec x = row - shift, x_low = SUM_ERROR(row, -shift, x);
    vec product = x * factor, sum = *high + product;
    *low += SUM_ERROR(*high, product, sum) + product_error(x, factor, product) +
            (x_low * factor + x * factor_low);
    *high = sum;
}

/* The sum of all lanes of (high, low), as a rough sum and its error. */
INLINE double exact_total(vec high, vec low, double *error) {
    double rough = high[0];
    *error = total(low);
    UNROLL for (int k = 1; k < LANES; k++) {
        double sum = rough + high[k];
        *error += SUM_ERROR(rough, high[k], sum);
        rough = sum;
    }
    return rough;
}

static double exact_dot(const double *x, const double *y, ptrdiff_t m, double *error) {
    vec high = {0}, low = {0}, x_end = {0}, y_end = {0};
    ptrdiff_t j = 0;
    for (; j + LANES <= m; j += LANES)
        add_exactly(AT(x + j), (vec){0}, AT(y + j), (vec){0}, &high, &low);
    for (int k = 0; j + k < m; k++) x_end[k] = x[j + k], y_end[k] = y[j + k];
    add_exactly(x_end, (vec){0}, y_end, (vec){0}, &high, &low);
    return exact_total(high, low, error);
}

static double compensated(const double *row, ptrdiff_t ld, const double *shift,
                          const double *vector, double weight, double *high, double *low) {
    vec lanes = {0}, lanes_low = {0};
    for (ptrdiff_t j = 0; j < ld; j += LANES)
        add_exactly(AT(row + j), AT(shift + j), AT(vector + j), (vec){0}, &lanes, &lanes_low);
    double error, rough = exact_total(lanes, lanes_low, &error);
    double residual = rough + error, factor = weight * residual;
    double factor_low = fma(weight, residual, -factor) + weight * SUM_ERROR(rough, error, residual);
    for (ptrdiff_t j = 0; j < ld; j += LANES)
        add_exactly(AT(row + j), AT(shift + j), splat(factor), splat(factor_low),
                    (vec *)(high + j), (vec *)(low + j));
    return residual;
}

static void loss_loop(loss_t loss, const double *restrict residual, ptrdiff_t m,
                      double *restrict value, double *restrict derivative,
                      double *restrict curvature) {
#define LOOP(number, definition)                           \
    if (loss.family == number)                             \
        for (ptrdiff_t i = 0; i < m; i++) {                \
            point_t point = definition(loss, residual[i]); \
            value[i] = point.value;                        \
            derivative[i] = point.derivative;              \
            curvature[i] = point.curvature;                \
        }
    FAMILIES(LOOP)
}

const simd_t TABLE = {LEVEL,   pack,   scale,       multiply,  accumulate, column_sums, cross,
                      product, gather, compensated, exact_dot, loss_loop,  dot,         axpy};
