/* Products of vectors and panels. */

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
    vec sums[8] = {0};
    for (ptrdiff_t j = 0; j < ld; j += LANES) {
        UNROLL for (int i = 0; i < count; i++) {
            vec x = AT(panel + i * ld + j);
            if (squared) x *= x;
            sums[i] = FMA(x, AT(vector + j), sums[i]);
        }
    }
    if (count == 1) out[0] = totals(sums)[0];
    else UNROLL for (int i = 0; i < count; i += LANES) AT(out + i) = totals(sums + i);
}

static void multiply(const double *panel, ptrdiff_t m, ptrdiff_t ld, const double *vector,
                     int squared, double *out) {
#define ROWS(count)                                                        \
    squared ? multiply_rows(count, 1, panel + i * ld, ld, vector, out + i) \
            : multiply_rows(count, 0, panel + i * ld, ld, vector, out + i)
    ptrdiff_t i = 0;
    for (; i + 8 <= m; i += 8) ROWS(8);
    for (; i < m; i++) ROWS(1);
}

/* Alternate rows have sums of their own, so that the chains of additions overlap. */
INLINE void accumulate_vectors(int width, const double *panel, ptrdiff_t m, ptrdiff_t ld,
                               const double *factors, double *out) {
    vec sums[2][4] = {0};
    ptrdiff_t i = 0;
    for (; i + 2 <= m; i += 2) {
        UNROLL for (int a = 0; a < 2; a++) {
            UNROLL for (int b = 0; b < width; b++)
                sums[a][b] =
                    FMA(splat(factors[i + a]), AT(panel + (i + a) * ld + b * LANES), sums[a][b]);
        }
    }
    UNROLL for (int b = 0; b < width; b++) {
        if (i < m) sums[0][b] = FMA(splat(factors[i]), AT(panel + i * ld + b * LANES), sums[0][b]);
        AT(out + b * LANES) += sums[0][b] + sums[1][b];
    }
}

static void accumulate(const double *panel, ptrdiff_t m, ptrdiff_t ld, const double *factors,
                       double *out) {
    ptrdiff_t j = 0;
    for (; j + 4 * LANES <= ld; j += 4 * LANES)
        accumulate_vectors(4, panel + j, m, ld, factors, out + j);
#define REST(w) \
    if (ld - j == w * LANES) accumulate_vectors(w, panel + j, m, ld, factors, out + j);
    REST(1) REST(2) REST(3)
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

/* One register tile of left.T @ panel. It is summed apart from `out`, which keeps the rounding of
 * a long sum small. */
INLINE void tile(int height, int width, int streamed, const double *left, ptrdiff_t left_ld,
                 const double *panel, ptrdiff_t ld, ptrdiff_t m, double *out, ptrdiff_t out_ld,
                 ahead_t ahead) {
    vec sums[TILE_ROWS][TILE_VECTORS] = {0};
    UNROLL for (int a = 0; a < height; a++) {
        UNROLL for (int j = 0; j < width * LANES; j += 8)
            __builtin_prefetch(out + a * out_ld + j, 1);
    }
    for (ptrdiff_t i = 0; i < m; i++, left += left_ld, panel += ld) {
        vec x[TILE_VECTORS];
        if (ahead.rows) PREFETCH(ahead.rows[i] + ahead.bytes);
        __builtin_prefetch(streamed ? left + 8 * left_ld : left + 8);
        UNROLL for (int j = 0; j < streamed * width * LANES; j += 8)
            __builtin_prefetch(panel + 8 * ld + j);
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

INLINE void tile_of_size(ptrdiff_t height, ptrdiff_t width, const double *left, ptrdiff_t left_ld,
                         const double *panel, ptrdiff_t ld, ptrdiff_t m, double *out,
                         ptrdiff_t out_ld, ahead_t ahead) {
#define SIZE(h, w)                                                        \
    if (h <= TILE_ROWS && w <= TILE_VECTORS && height == h && width == w) \
        tile(h, w, 0, left, left_ld, panel, ld, m, out, out_ld, ahead);
#define HEIGHT(h) SIZE(h, 1) SIZE(h, 2) SIZE(h, 3)
    HEIGHT(2) HEIGHT(4) HEIGHT(6) HEIGHT(8)
}

INLINE ptrdiff_t least(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

static void cross(const double *left, ptrdiff_t left_ld, ptrdiff_t k, const double *panel,
                  ptrdiff_t ld, ptrdiff_t m, double *out, ptrdiff_t out_ld, int lower,
                  ahead_t ahead) {
    /* A tile in every few fetches a line of each row ahead: a burst would stall the arithmetic. */
    const ptrdiff_t tiles = k * ld / (TILE_ROWS * TILE_VECTORS * LANES) >> lower;
    ptrdiff_t fetched = 0, due = tiles;
    for (ptrdiff_t j = 0; j < ld; j += TILE_VECTORS * LANES)
        for (ptrdiff_t a = lower ? j : 0; a < k; a += TILE_ROWS, due += ahead.bytes / 64 + 1) {
            const ptrdiff_t height = least((k - a + 1) / 2 * 2, TILE_ROWS);
            const ptrdiff_t columns = (lower ? a + height : ld) - j;
#define TILE(...)                                                                               \
    tile_of_size(height, least((columns + LANES - 1) / LANES, TILE_VECTORS), left + a, left_ld, \
                 panel + j, ld, m, out + a * out_ld + j, out_ld, (ahead_t){__VA_ARGS__})
            if (ahead.rows && fetched < ahead.bytes && due >= tiles) {
                TILE(ahead.rows, fetched);
                fetched += 64, due -= tiles;
            } else {
                TILE(0);
            }
        }
}

/* Strips are too tall for the first-level cache, so both factors are fetched some rows ahead. */
static void cross_strips(const double *left, const double *right, ptrdiff_t m, double *out,
                         ptrdiff_t out_ld) {
    for (int j = 0; j < STRIP; j += TILE_VECTORS * LANES)
        for (int a = 0; a < STRIP; a += TILE_ROWS)
            tile(TILE_ROWS, TILE_VECTORS, 1, left + a, STRIP, right + j, STRIP, m,
                 out + a * out_ld + j, out_ld, (ahead_t){0});
}

#define PRODUCT_VECTORS (LANES == 8 ? 4 : TILE_VECTORS)

INLINE void product_tile(int width, const double *left, ptrdiff_t left_ld, ptrdiff_t depth,
                         const double *right, ptrdiff_t ld, double *out) {
    vec sums[4][PRODUCT_VECTORS] = {0};
    for (ptrdiff_t i = 0; i < depth; i++) {
        UNROLL for (int a = 0; a < 4; a++) {
            vec factor = splat(left[a * left_ld + i]);
            UNROLL for (int b = 0; b < width; b++)
                sums[a][b] = FMA(factor, AT(right + i * ld + b * LANES), sums[a][b]);
        }
    }
    UNROLL for (int a = 0; a < 4; a++) {
        UNROLL for (int b = 0; b < width; b++) AT(out + a * ld + b * LANES) = sums[a][b];
    }
}

static void product(const double *left, ptrdiff_t left_ld, ptrdiff_t m, ptrdiff_t depth,
                    const double *right, ptrdiff_t ld, double *out) {
    for (ptrdiff_t j = 0; j < ld; j += PRODUCT_VECTORS * LANES)
        for (ptrdiff_t a = 0; a < m; a += 4) {
#define PRODUCT(w)                                                             \
    if (w <= PRODUCT_VECTORS && least((ld - j) / LANES, PRODUCT_VECTORS) == w) \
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
