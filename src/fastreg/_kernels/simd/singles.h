/* Products of a few columns with a few vectors, in single precision. */

typedef float singles __attribute__((vector_size(8 * LANES), aligned(4), may_alias));
#define SINGLES (2 * LANES)
#define SINGLES_AT(pointer) (*(singles *)(pointer))
#if LANES == 8
#define SINGLE_FMA _mm512_fmadd_ps
#elif LANES == 4
#define SINGLE_FMA _mm256_fmadd_ps
#else
#define SINGLE_FMA FMA
#endif

INLINE void single_tile(int width, int height, const float *columns, const float *vectors,
                        ptrdiff_t ld, double *out, ptrdiff_t out_ld) {
    singles sums[4][4] = {0};
    for (ptrdiff_t i = 0; i < ld; i += SINGLES) {
        UNROLL for (int a = 0; a < height; a++) {
            singles v = SINGLES_AT(vectors + a * ld + i);
#if LANES > 2
            __asm__("" : "+v"(v)); /* or the compiler would load it again for each column */
#endif
            UNROLL for (int j = 0; j < width; j++)
                sums[a][j] = SINGLE_FMA(SINGLES_AT(columns + j * ld + i), v, sums[a][j]);
        }
    }
    UNROLL for (int a = 0; a < height; a++) {
        UNROLL for (int j = 0; j < width; j++) {
            union { singles whole; vec32 halves[2]; } sum = {sums[a][j]};
            out[a * out_ld + j] = total(__builtin_convertvector(sum.halves[0] + sum.halves[1], vec));
        }
    }
}

INLINE void single_band(int height, const float *columns, ptrdiff_t count, const float *vectors,
                        ptrdiff_t ld, double *out) {
    ptrdiff_t j = 0;
#define COLUMNS(k) \
    for (; j + k <= count; j += k) single_tile(k, height, columns + j * ld, vectors, ld, out + j, count);
    if (height <= 2 || LANES == 8) COLUMNS(4)
    COLUMNS(2) COLUMNS(1)
#undef COLUMNS
}

static void single_dots(const float *columns, ptrdiff_t count, const float *vectors,
                        ptrdiff_t lanes, ptrdiff_t ld, double *out) {
    ptrdiff_t a = 0;
#define VECTORS(k) \
    for (; a + k <= lanes; a += k) single_band(k, columns, count, vectors + a * ld, ld, out + a * count);
    VECTORS(4) VECTORS(3) VECTORS(2) VECTORS(1)
#undef VECTORS
}

INLINE void single_sums(int height, const float *columns, ptrdiff_t count, const float *factors,
                        ptrdiff_t factors_ld, float *vectors, ptrdiff_t ld) {
    for (ptrdiff_t i = 0; i < ld; i += 2 * SINGLES) {
        singles sums[4][2];
        UNROLL for (int a = 0; a < height; a++) {
            UNROLL for (int k = 0; k < 2; k++)
                sums[a][k] = SINGLES_AT(vectors + a * ld + i + k * SINGLES);
        }
        for (ptrdiff_t j = 0; j < count; j++) {
            const float *x = columns + j * ld + i;
            /* These columns are in the cache by now, and the next ones are needed next. */
            for (int k = 0; k < 2 * SINGLES; k += 16) PREFETCH(x + count * ld + k);
            UNROLL for (int a = 0; a < height; a++) {
                singles factor = factors[a * factors_ld + j] - (singles){0};
                UNROLL for (int k = 0; k < 2; k++)
                    sums[a][k] = SINGLE_FMA(factor, SINGLES_AT(x + k * SINGLES), sums[a][k]);
            }
        }
        UNROLL for (int a = 0; a < height; a++) {
            UNROLL for (int k = 0; k < 2; k++)
                SINGLES_AT(vectors + a * ld + i + k * SINGLES) = sums[a][k];
        }
    }
}

static void single_axpys(const float *columns, ptrdiff_t count, const float *factors,
                         float *vectors, ptrdiff_t lanes, ptrdiff_t ld) {
    for (ptrdiff_t j = 0; j < count; j += 16) {
        ptrdiff_t a = 0, some = count - j < 16 ? count - j : 16;
#define VECTORS(k) \
    for (; a + k <= lanes; a += k) \
        single_sums(k, columns + j * ld, some, factors + a * count + j, count, vectors + a * ld, ld);
        VECTORS(4) VECTORS(3) VECTORS(2) VECTORS(1)
#undef VECTORS
    }
}
