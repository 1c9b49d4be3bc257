/* Solves with a lower triangle, several of its rows at a time, so that each is read once. */

INLINE void subtract_some(int count, const double *const *rows, const double *factors, double *out,
                          ptrdiff_t m) {
    const double *row[8];
    vec factor[8];
    UNROLL for (int a = 0; a < count; a++) row[a] = rows[a], factor[a] = splat(-factors[a]);
    ptrdiff_t j = 0;
    for (; j + LANES <= m; j += LANES) {
        vec sum = AT(out + j);
        UNROLL for (int a = 0; a < count; a++) sum = FMA(factor[a], AT(row[a] + j), sum);
        AT(out + j) = sum;
    }
    for (; j < m; j++) {
        UNROLL for (int a = 0; a < count; a++) out[j] += factor[a][0] * row[a][j];
    }
}

static void subtract_rows(const double *const *rows, const double *factors, ptrdiff_t count,
                          double *out, ptrdiff_t m) {
    ptrdiff_t a = 0;
#define SOME(k) \
    for (; a + k <= count; a += k) subtract_some(k, rows + a, factors + a, out, m);
    SOME(8) SOME(2) SOME(1)
}

/* The entries from `first` to `last` of some vectors, within the block that begins at `corner`. */
INLINE void forward_block(int count, const double *lower, ptrdiff_t ld, ptrdiff_t corner,
                          ptrdiff_t first, ptrdiff_t last, double *x) {
    const double *row[LANES];
    vec sums[3][LANES] = {0};
    double known[3][LANES];
    UNROLL for (int a = 0; a < LANES; a++) row[a] = lower + least(corner + a, last - 1) * ld;
    for (ptrdiff_t j = 0; j < corner; j += LANES) {
        UNROLL for (int a = 0; a < LANES; a++) {
            UNROLL for (int b = 0; b < count; b++)
                sums[b][a] = FMA(AT(row[a] + j), AT(x + b * ld + j), sums[b][a]);
        }
    }
    UNROLL for (int b = 0; b < count; b++) AT(known[b]) = totals(sums[b]);
    for (ptrdiff_t i = first; i < last; i++) {
        UNROLL for (int b = 0; b < count; b++) {
            double rest = x[b * ld + i] - known[b][i - corner];
            for (ptrdiff_t j = corner; j < i; j++) rest -= lower[i * ld + j] * x[b * ld + j];
            x[b * ld + i] = rest * (1 / lower[i * ld + i]);
        }
    }
}

static void forward(const double *lower, ptrdiff_t ld, ptrdiff_t first, ptrdiff_t size, double *x,
                    ptrdiff_t count) {
    for (ptrdiff_t last; first < size; first = last) {
        ptrdiff_t b = 0, corner = first / LANES * LANES;
        last = least(corner + LANES, size);
#define SIDES(k) \
    for (; b + k <= count; b += k) forward_block(k, lower, ld, corner, first, last, x + b * ld);
        SIDES(3) SIDES(2) SIDES(1)
    }
}

static void backward(const double *lower, ptrdiff_t ld, ptrdiff_t size, double *x) {
    for (ptrdiff_t corner; size > 0; size = corner) {
        const double *rows[8];
        corner = (size - 1) / 8 * 8;
        for (ptrdiff_t i = size - 1; i >= corner; i--) {
            double rest = x[i];
            for (ptrdiff_t j = size - 1; j > i; j--) rest -= lower[j * ld + i] * x[j];
            x[i] = rest * (1 / lower[i * ld + i]);
            rows[i - corner] = lower + i * ld;
        }
        subtract_rows(rows, x + corner, size - corner, x, corner);
    }
}

static void bidiagonal_squares(const double *strip, ptrdiff_t m, const double *lower,
                               const double *weights, double *out) {
    for (int first = 0; first < STRIP; first += 3 * LANES) {
        vec last[3] = {0}, sums[3] = {0};
        for (ptrdiff_t j = 0; j < m; j++) {
            UNROLL for (int b = 0; b < 3; b++) {
                last[b] = FMA(splat(-lower[j]), last[b], AT(strip + j * STRIP + first + b * LANES));
                sums[b] = FMA(last[b] * weights[j], last[b], sums[b]);
            }
        }
        UNROLL for (int b = 0; b < 3; b++) AT(out + first + b * LANES) = sums[b];
    }
}
