/* From X as the user holds it, to panels. */

INLINE double entry(const char *address, int single) {
    return single ? *(const float *)address : *(const double *)address;
}

INLINE vec entries(const char *address, int single) {
    if (!single) return AT(address);
#if LANES == 8
    return _mm512_cvtps_pd(*(const vec32 *)address);
#elif LANES == 4
    return _mm256_cvtps_pd(*(const vec32 *)address);
#else
    return __builtin_convertvector(*(const vec32 *)address, vec);
#endif
}

INLINE void pack_contiguous(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                            int single, const double *shift, double *panel, ptrdiff_t ld) {
    const ptrdiff_t size = single ? 4 : 8;
    for (ptrdiff_t i = 0; i < m; i++, panel += ld) {
        const char *row = rows[i], *later = rows[i + layout.rows_ahead] + layout.bytes_ahead;
        for (ptrdiff_t next = 0; next < p; next += LANES) {
            ptrdiff_t j = next > p - LANES ? p - LANES : next; /* the last vector overlaps */
            PREFETCH(later + size * next);
            AT(panel + j) = entries(row + size * j, single) - AT(shift + j);
        }
    }
}

/* Up to eight columns, of LANES rows that are neighbours in memory. */
INLINE void pack_square(const char *row, const ptrdiff_t *offsets, int count, ptrdiff_t ahead,
                        int single, const double *shift, double *panel, ptrdiff_t ld) {
    UNROLL for (int next = 0; next < count; next += LANES) {
        const int first = next > count - LANES ? count - LANES : next;
        vec square[LANES];
        UNROLL for (int j = 0; j < LANES; j++) {
            PREFETCH(row + offsets[first + j] + ahead);
            square[j] = entries(row + offsets[first + j], single);
        }
        transpose_square(square);
        UNROLL for (int i = 0; i < LANES; i++)
            AT(panel + i * ld + first) = square[i] - AT(shift + first);
    }
}

INLINE void pack_few(int count, const char **rows, ptrdiff_t m, ptrdiff_t neighbours,
                     const ptrdiff_t *offsets, ptrdiff_t ahead, int single,
                     const double *restrict shift, double *restrict panel, ptrdiff_t ld) {
    ptrdiff_t i = 0;
    for (; count >= LANES && i + LANES <= neighbours; i += LANES)
        pack_square(rows[i], offsets, count, ahead, single, shift, panel + i * ld, ld);
    for (; i < m; i++) {
        if (i % 8 < count) PREFETCH(rows[i] + offsets[i % 8] + ahead);
        UNROLL for (int j = 0; j < count; j++)
            panel[i * ld + j] = entry(rows[i] + offsets[j], single) - shift[j];
    }
}

INLINE void pack_scattered(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                           int single, const double *shift, double *panel, ptrdiff_t ld) {
    ptrdiff_t neighbours = 1;
    while (neighbours < m && rows[neighbours] - rows[neighbours - 1] == (single ? 4 : 8))
        neighbours++;
    /* Eight columns at a time fill a cache line of the panel, and keep few streams open in X. */
    for (ptrdiff_t first = 0; first < p; first += 8) {
        if (neighbours >= LANES && p >= 8 && first > p - 8) first = p - 8;
        ptrdiff_t offsets[8], count = p - first < 8 ? p - first : 8;
        for (ptrdiff_t j = 0; j < count; j++)
            offsets[j] = layout.step * (layout.columns ? layout.columns[first + j] : first + j);
#define FEW(k)                                                                               \
    if (count == k)                                                                          \
        pack_few(k, rows, m, neighbours, offsets, layout.bytes_ahead, single, shift + first, \
                 panel + first, ld);
        FEW(1) FEW(2) FEW(3) FEW(4) FEW(5) FEW(6) FEW(7) FEW(8)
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
#define PACK(way)                                                \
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

static void transpose(const double *panel, ptrdiff_t m, ptrdiff_t width, ptrdiff_t ld, double *out,
                      ptrdiff_t out_ld) {
    for (ptrdiff_t j = 0; j < width; j += LANES)
        for (ptrdiff_t i = 0; i < m; i += LANES) {
            vec square[LANES];
            UNROLL for (int k = 0; k < LANES; k++) square[k] = AT(panel + (i + k) * ld + j);
            transpose_square(square);
            UNROLL for (int k = 0; k < LANES; k++) AT(out + (j + k) * out_ld + i) = square[k];
        }
}
