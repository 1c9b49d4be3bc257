/* Products in 16-bit integers. A 32-bit word holds one column's entries in two rows. */

typedef int32_t words __attribute__((vector_size(8 * LANES), aligned(4), may_alias));
typedef int32_t half_words __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t raw_words __attribute__((vector_size(8 * LANES)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));

/* The sum of the products of the two halves of each word. */
INLINE words pair_products(words x, words y) {
#if LANES == 8
    return (words)_mm512_madd_epi16((__m512i)x, (__m512i)y);
#elif LANES == 4
    return (words)_mm256_madd_epi16((__m256i)x, (__m256i)y);
#else
    words x_low = (words)((raw_words)x << 16) >> 16, y_low = (words)((raw_words)y << 16) >> 16;
    return x_low * y_low + (x >> 16) * (y >> 16);
#endif
}

static void quantise(const double *panel, ptrdiff_t pairs, const double *mean, const double *scale,
                     const double *roots, int32_t *out) {
    const vec rounder = splat(0x1.8p52); /* adding it leaves the nearest integer in the low bits */
    for (ptrdiff_t i = 0; i < 2 * pairs; i += 2, out += SKETCH_WIDTH) {
        UNROLL for (int j = 0; j < SKETCH_WIDTH; j += LANES) {
            bits row[2];
            UNROLL for (int a = 0; a < 2; a++) {
                vec x = (AT(panel + (i + a) * SKETCH_WIDTH + j) - AT(mean + j)) * AT(scale + j);
                row[a] = (bits)FMA(x, splat(roots[i + a]), rounder);
            }
            *(half_words *)(out + j) =
                __builtin_convertvector((row[0] & 0xffff) | (row[1] << 16), half_words);
        }
    }
}

/* The loops have fixed lengths and types, so that the compiler makes vectors of them. */
#define PAIR(byte, offset)                                                            \
    for (ptrdiff_t j = 0; j < SKETCH_WIDTH; j++) {                                    \
        const int32_t even = *(const byte *)(rows[i] + offset);                       \
        const int32_t odd = *(const byte *)(rows[i + 1] + offset);                    \
        out[j] = (int32_t)(((uint32_t)even & 0xffff) | (uint32_t)odd << 16);          \
    }

static void pair_bytes(const char *const *restrict rows, ptrdiff_t pairs, ptrdiff_t first,
                       ptrdiff_t width, layout_t layout, int32_t *restrict out) {
    const int whole = width == SKETCH_WIDTH && layout.step == 1 && !layout.columns;
    ptrdiff_t offsets[SKETCH_WIDTH];
    for (ptrdiff_t j = 0; j < SKETCH_WIDTH; j++) {
        const ptrdiff_t column = first + least(j, width - 1);
        offsets[j] = layout.step * (layout.columns ? layout.columns[column] : column);
    }
    for (ptrdiff_t i = 0; i < 2 * pairs; i += 2, out += SKETCH_WIDTH) {
        if (whole) PREFETCH(rows[i + first / SKETCH_WIDTH % 2] + first + 192);
        if (whole && layout.type == INT8) PAIR(int8_t, first + j)
        else if (whole) PAIR(uint8_t, first + j)
        else if (layout.type == INT8) PAIR(int8_t, offsets[j])
        else PAIR(uint8_t, offsets[j])
    }
}

INLINE void sketch_tile(int height, const int32_t *block, ptrdiff_t pairs, const int32_t *vectors,
                        ptrdiff_t k, int32_t *out, const int32_t *later, ptrdiff_t pace) {
    words sums[TILE_ROWS][2] = {0};
    for (ptrdiff_t i = 0; i < pairs; i++, block += SKETCH_WIDTH, vectors += k, later += pace) {
        PREFETCH(later);
        if (LANES == 8) PREFETCH(later + 16);
        UNROLL for (int a = 0; a < height; a++) {
            UNROLL for (int b = 0; b < 2; b++)
                sums[a][b] += pair_products(((const words *)block)[b], vectors[a] - (words){0});
        }
    }
    UNROLL for (int a = 0; a < height; a++) {
        UNROLL for (int b = 0; b < 2; b++) ((words *)(out + a * SKETCH_WIDTH))[b] = sums[a][b];
    }
}

static void sketch_product(const int32_t *block, ptrdiff_t pairs, const int32_t *vectors,
                           ptrdiff_t k, int32_t *out) {
    /* Each tile fetches its share of the next block, which keeps memory busy throughout. */
    const ptrdiff_t groups = k / TILE_ROWS + (k % TILE_ROWS + 1) / 2;
    const ptrdiff_t pace = (4 * LANES + groups - 1) / groups;
    const int32_t *later = block + pairs * SKETCH_WIDTH;
    for (ptrdiff_t j = 0; j < SKETCH_WIDTH; j += 4 * LANES) {
        ptrdiff_t a = 0;
#define VECTORS(h)                                    \
    for (; a + h <= k; a += h, later += pairs * pace) \
        sketch_tile(h, block + j, pairs, vectors + a, k, out + a * SKETCH_WIDTH + j, later, pace);
        VECTORS(TILE_ROWS) VECTORS(2) VECTORS(1)
    }
}

static void inflate(const int32_t *restrict sums, double margin, double unit,
                    const double *restrict units, double alpha, const double *restrict limits,
                    double *restrict out, double *restrict unclear) {
    for (int j = 0; j < SKETCH_WIDTH; j++) {
        double size = fabs((double)sums[j]), step = unit * units[j], limit = alpha * limits[j];
        double most = (size + margin) * step, least = (size - margin) * step;
        out[j] = copysign(most, sums[j]);
        unclear[j] += ((most > limit) & (least <= limit)) ? 1.0 : 0.0;
    }
}
