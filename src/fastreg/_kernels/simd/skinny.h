/* Products of many columns with a few vectors. BLAS would first copy the columns, and leave the
 * memory idle while it multiplies.
 *
 * It is included once for each precision: `real` is its type, and NAMED gives it its own names.
 */

typedef real NAMED(reals) __attribute__((vector_size(8 * LANES), aligned(4), may_alias));
#define reals NAMED(reals)
#define REALS (ptrdiff_t)(sizeof(reals) / sizeof(real))
#define REALS_AT(pointer) (*(reals *)(pointer))
#define LINE (ptrdiff_t)(64 / sizeof(real))

INLINE void NAMED(dots_tile)(int width, int height, const real *columns, const real *later,
                             const real *vectors, ptrdiff_t ld, double *out, ptrdiff_t out_ld) {
    reals sums[4][4] = {0};
    ptrdiff_t i = 0;
    for (; i + LINE <= ld; i += LINE) {
        UNROLL for (int j = 0; j < width; j++) PREFETCH(later + j * ld + i);
        UNROLL for (int k = 0; k < LINE; k += REALS) {
            UNROLL for (int a = 0; a < height; a++) {
                reals v = REALS_AT(vectors + a * ld + i + k);
#if LANES > 2
                __asm__("" : "+v"(v)); /* or the compiler would load it again for each column */
#endif
                UNROLL for (int j = 0; j < width; j++)
                    sums[a][j] = REAL_FMA(REALS_AT(columns + j * ld + i + k), v, sums[a][j]);
            }
        }
    }
    UNROLL for (int a = 0; a < height; a++) {
        UNROLL for (int j = 0; j < width; j++) {
            double sum = REAL_TOTAL(sums[a][j]);
            for (ptrdiff_t k = i; k < ld; k++) sum += columns[j * ld + k] * vectors[a * ld + k];
            out[a * out_ld + j] = sum;
        }
    }
}

INLINE void NAMED(dots_band)(int height, const real *columns, ptrdiff_t count, const real *vectors,
                             ptrdiff_t ld, double *out, ptrdiff_t out_ld) {
    ptrdiff_t j = 0;
#define COLUMNS(k)                                                                            \
    for (; j + k <= count; j += k)                                                            \
        NAMED(dots_tile)(k, height, columns + j * ld, columns + (count + j) * ld, vectors, ld, \
                         out + j, out_ld);
    if (height <= 2 || LANES == 8) COLUMNS(4)
    COLUMNS(2) COLUMNS(1)
#undef COLUMNS
}

static void NAMED(dots)(const real *columns, ptrdiff_t count, const real *vectors, ptrdiff_t lanes,
                        ptrdiff_t ld, double *out, ptrdiff_t out_ld) {
    for (ptrdiff_t j = 0; j < count; j += CACHED_COLUMNS) {
        ptrdiff_t a = 0, some = least(count - j, CACHED_COLUMNS);
#define VECTORS(k)                                                                          \
    for (; a + k <= lanes; a += k)                                                          \
        NAMED(dots_band)(k, columns + j * ld, some, vectors + a * ld, ld, out + a * out_ld + j, \
                         out_ld);
        VECTORS(4) VECTORS(3) VECTORS(2) VECTORS(1)
#undef VECTORS
    }
}

INLINE void NAMED(axpys_tile)(int width, int height, const real *columns, ptrdiff_t count,
                              const real *factors, ptrdiff_t factors_ld, real *vectors,
                              ptrdiff_t ld) {
    reals sums[4][3];
    UNROLL for (int a = 0; a < height; a++) {
        UNROLL for (int k = 0; k < width; k++) sums[a][k] = REALS_AT(vectors + a * ld + k * REALS);
    }
    for (ptrdiff_t j = 0; j < count; j++, columns += ld) {
        /* These columns are in the cache by now, and the next ones are needed next. */
        for (int k = 0; k < width * REALS; k += LINE) PREFETCH(columns + count * ld + k);
        UNROLL for (int a = 0; a < height; a++) {
            const reals factor = factors[a * factors_ld + j] - (reals){0};
            UNROLL for (int k = 0; k < width; k++)
                sums[a][k] = REAL_FMA(factor, REALS_AT(columns + k * REALS), sums[a][k]);
        }
    }
    UNROLL for (int a = 0; a < height; a++) {
        UNROLL for (int k = 0; k < width; k++) REALS_AT(vectors + a * ld + k * REALS) = sums[a][k];
    }
}

INLINE void NAMED(axpys_band)(int height, const real *columns, ptrdiff_t count, const real *factors,
                              ptrdiff_t factors_ld, real *vectors, ptrdiff_t ld) {
    ptrdiff_t i = 0;
#define ENTRIES(k)                              \
    for (; i + k * REALS <= ld; i += k * REALS) \
        NAMED(axpys_tile)(k, height, columns + i, count, factors, factors_ld, vectors + i, ld);
    ENTRIES(3) ENTRIES(1)
#undef ENTRIES
    for (; i < ld; i++)
        for (ptrdiff_t j = 0; j < count; j++)
            for (int a = 0; a < height; a++)
                vectors[a * ld + i] += factors[a * factors_ld + j] * columns[j * ld + i];
}

static void NAMED(axpys)(const real *columns, ptrdiff_t count, const real *factors,
                         ptrdiff_t factors_ld, real *vectors, ptrdiff_t lanes, ptrdiff_t ld) {
    for (ptrdiff_t j = 0; j < count; j += CACHED_COLUMNS) {
        ptrdiff_t a = 0, some = least(count - j, CACHED_COLUMNS);
#define VECTORS(k)                                                                             \
    for (; a + k <= lanes; a += k)                                                             \
        NAMED(axpys_band)(k, columns + j * ld, some, factors + a * factors_ld + j, factors_ld, \
                          vectors + a * ld, ld);
        VECTORS(4) VECTORS(3) VECTORS(2) VECTORS(1)
#undef VECTORS
    }
}

#undef real
#undef reals
#undef NAMED
#undef REAL_FMA
#undef REAL_TOTAL
