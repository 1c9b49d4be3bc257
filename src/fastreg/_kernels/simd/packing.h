/* From X as the user holds it, to panels. */

INLINE ptrdiff_t size_of(int type) { return type == FLOAT64 ? 8 : type == FLOAT32 ? 4 : 1; }

INLINE double entry(const char *address, int type) {
    if (type == FLOAT64) return *(const double *)address;
    if (type == FLOAT32) return *(const float *)address;
    return type == INT8 ? *(const int8_t *)address : *(const uint8_t *)address;
}

INLINE vec entries(const char *address, int type) {
    if (type == FLOAT64) return AT(address);
#if LANES == 8
    if (type == FLOAT32) return _mm512_cvtps_pd(*(const vec32 *)address);
    __m128i bytes = _mm_loadl_epi64((const __m128i *)address);
    return _mm512_cvtepi64_pd(type == INT8 ? _mm512_cvtepi8_epi64(bytes)
                                           : _mm512_cvtepu8_epi64(bytes));
#elif LANES == 4
    if (type == FLOAT32) return _mm256_cvtps_pd(*(const vec32 *)address);
    int32_t word;
    __builtin_memcpy(&word, address, 4);
    __m128i bytes = _mm_cvtsi32_si128(word);
    return _mm256_cvtepi32_pd(type == INT8 ? _mm_cvtepi8_epi32(bytes) : _mm_cvtepu8_epi32(bytes));
#else
    return (vec){entry(address, type), entry(address + size_of(type), type)};
#endif
}

INLINE void pack_contiguous(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                            int type, const double *shift, double *panel, ptrdiff_t ld) {
    const ptrdiff_t size = size_of(type);
    for (ptrdiff_t i = 0; i < m; i++, panel += ld) {
        const char *row = rows[i], *later = rows[i + layout.rows_ahead] + layout.bytes_ahead;
        for (ptrdiff_t next = 0; next < p; next += LANES) {
            ptrdiff_t j = next > p - LANES ? p - LANES : next; /* the last vector overlaps */
            PREFETCH(later + size * next);
            AT(panel + j) = entries(row + size * j, type) - AT(shift + j);
        }
    }
}

/* Pack rows shorter than a vector, until a load would pass the last row's end. Returns how many. */
static ptrdiff_t pack_narrow(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                             const double *shift, double *panel, ptrdiff_t ld) {
    vec shifts;
    flags wanted;
    for (int j = 0; j < LANES; j++) shifts[j] = j < p ? shift[j] : 0, wanted[j] = -(j < p);
    ptrdiff_t i = 0;
    for (; i < m && rows[m - 1] - rows[i] >= 8 * (LANES - p); i++, panel += ld) {
        PREFETCH(rows[i] + 4 * layout.bytes_ahead);
        AT(panel) = chosen(wanted, AT(rows[i]) - shifts, AT(panel));
    }
    return i;
}

/* Up to eight columns, of LANES rows that are neighbours in memory. */
INLINE void pack_square(const char *row, const ptrdiff_t *offsets, int count, ptrdiff_t ahead,
                        int type, const double *shift, double *panel, ptrdiff_t ld) {
    UNROLL for (int next = 0; next < count; next += LANES) {
        const int first = next > count - LANES ? count - LANES : next;
        vec square[LANES];
        UNROLL for (int j = 0; j < LANES; j++) {
            PREFETCH(row + offsets[first + j] + ahead);
            square[j] = entries(row + offsets[first + j], type);
        }
        transpose_square(square);
        UNROLL for (int i = 0; i < LANES; i++)
            AT(panel + i * ld + first) = square[i] - AT(shift + first);
    }
}

INLINE void pack_few(int count, const char **rows, ptrdiff_t m, ptrdiff_t neighbours,
                     const ptrdiff_t *offsets, ptrdiff_t ahead, int type,
                     const double *restrict shift, double *restrict panel, ptrdiff_t ld) {
    ptrdiff_t i = 0;
    for (; count >= LANES && i + LANES <= neighbours; i += LANES)
        pack_square(rows[i], offsets, count, ahead, type, shift, panel + i * ld, ld);
    for (; i < m; i++) {
        if (i % 8 < count) PREFETCH(rows[i] + offsets[i % 8] + ahead);
        UNROLL for (int j = 0; j < count; j++)
            panel[i * ld + j] = entry(rows[i] + offsets[j], type) - shift[j];
    }
}

INLINE void pack_scattered(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                           int type, const double *shift, double *panel, ptrdiff_t ld) {
    ptrdiff_t neighbours = 1;
    while (neighbours < m && rows[neighbours] - rows[neighbours - 1] == size_of(type))
        neighbours++;
    /* Eight columns at a time fill a cache line of the panel, and keep few streams open in X. */
    for (ptrdiff_t first = 0; first < p; first += 8) {
        if (neighbours >= LANES && p >= 8 && first > p - 8) first = p - 8;
        ptrdiff_t offsets[8], count = p - first < 8 ? p - first : 8;
        for (ptrdiff_t j = 0; j < count; j++)
            offsets[j] = layout.step * (layout.columns ? layout.columns[first + j] : first + j);
#define FEW(k)                                                                               \
    if (count == k)                                                                          \
        pack_few(k, rows, m, neighbours, offsets, layout.bytes_ahead, type, shift + first,   \
                 panel + first, ld);
        FEW(1) FEW(2) FEW(3) FEW(4) FEW(5) FEW(6) FEW(7) FEW(8)
    }
}

INLINE void pack_chosen(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout, int type,
                        const double *shift, double *panel, ptrdiff_t ld) {
    for (ptrdiff_t i = 0; i < m; i++, panel += ld) {
        const char *row = rows[i], *later = rows[i + layout.rows_ahead] + layout.bytes_ahead;
        for (ptrdiff_t j = 0; j < p; j++) {
            ptrdiff_t offset = layout.columns[j] * size_of(type);
            PREFETCH(later + offset);
            panel[j] = entry(row + offset, type) - shift[j];
        }
    }
}

static void pack(const char **rows, ptrdiff_t m, ptrdiff_t p, layout_t layout,
                 const double *shift, double *panel, ptrdiff_t ld) {
#define AS(known, way) if (layout.type == known) way(rows, m, p, layout, known, shift, panel, ld);
#define PACK(way) do { AS(FLOAT64, way) AS(FLOAT32, way) AS(INT8, way) AS(UINT8, way) } while (0)
    int row_major = layout.step == size_of(layout.type);
    if (row_major && !layout.columns && layout.type == FLOAT64 && p < LANES && ld % 8 == 0) {
        const ptrdiff_t done = pack_narrow(rows, m, p, layout, shift, panel, ld);
        rows += done, m -= done, panel += done * ld;
    }
    if (row_major && layout.columns) PACK(pack_chosen);
    else if (row_major && p >= LANES) PACK(pack_contiguous);
    else PACK(pack_scattered);
}

static void pack_apart(const double *const *columns, ptrdiff_t count, ptrdiff_t start, ptrdiff_t m,
                       const double *shift, double *panel, ptrdiff_t ld) {
    for (ptrdiff_t first = 0; first < count; first += LANES) {
        const ptrdiff_t width = count - first < LANES ? count - first : LANES;
        const double *own[LANES];
        vec shifts;
        flags wanted;
        for (int j = 0; j < LANES; j++) {
            own[j] = columns[first + (j < width ? j : 0)] + start;
            shifts[j] = j < width ? shift[first + j] : 0, wanted[j] = -(j < width);
        }
        ptrdiff_t i = 0;
        for (; i + LANES <= m && ld % 8 == 0; i += LANES) {
            vec square[LANES];
            UNROLL for (int j = 0; j < LANES; j++) {
                PREFETCH(own[j] + i + 128);
                square[j] = AT(own[j] + i);
            }
            transpose_square(square);
            UNROLL for (int k = 0; k < LANES; k++) {
                double *row = panel + (i + k) * ld + first;
                AT(row) = chosen(wanted, square[k] - shifts, AT(row));
            }
        }
        for (; i < m; i++)
            for (int j = 0; j < width; j++) panel[i * ld + first + j] = own[j][i] - shifts[j];
    }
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
