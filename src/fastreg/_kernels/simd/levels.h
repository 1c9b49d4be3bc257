/* Between rows, and a table that has a row for each level of some factors. */

/* Runs `call` with `count` a constant where it is small, so that the loops over factors unroll. */
#define BY_COUNT(levels, call)                                   \
    do {                                                         \
        if (levels.count == 1) { const int count = 1; call; }    \
        else if (levels.count == 2) { const int count = 2; call; } \
        else if (levels.count == 3) { const int count = 3; call; } \
        else { const int count = levels.count; call; }           \
    } while (0)

INLINE ptrdiff_t level(levels_t levels, int factor, ptrdiff_t row) {
    return levels.codes[factor * levels.step + row] - levels.low;
}

/* The two largest factors' parts of a table are those that may not fit in cache. */
INLINE void fetch_levels(int count, levels_t levels, ptrdiff_t row, const double *table,
                         ptrdiff_t ld) {
    for (int f = 0; f < least(count, 2); f++) __builtin_prefetch(table + ld * level(levels, f, row));
}

INLINE void add_rows(int count, const double *panel, ptrdiff_t m, ptrdiff_t ld, levels_t levels,
                     ptrdiff_t start, const double *factors, double *table) {
    const ptrdiff_t ahead = least(LEVELS_AHEAD, levels.rows - start - m);
    for (ptrdiff_t i = start; i < start + m; i++, panel += ld) {
        fetch_levels(count, levels, i + ahead, table, ld);
        const double factor = factors ? factors[i] : 1;
        for (ptrdiff_t j = 0; j < ld; j += ABREAST) {
            vec row[ABREAST / LANES];
            EACH row[OWN] = AT(panel + j + a) * factor;
            for (int f = 0; f < count; f++) {
                double *sums = table + ld * level(levels, f, i) + j;
                EACH AT(sums + a) += row[OWN];
            }
        }
    }
}

static void add_to_levels(const double *panel, ptrdiff_t m, ptrdiff_t ld, levels_t levels,
                          ptrdiff_t start, const double *factors, double *table) {
    if (ld == 8) BY_COUNT(levels, add_rows(count, panel, m, 8, levels, start, factors, table));
    else BY_COUNT(levels, add_rows(count, panel, m, ld, levels, start, factors, table));
}

INLINE void add_entries(int count, const double *vector, const double *factors, levels_t levels,
                        ptrdiff_t start, ptrdiff_t stop, double *sums) {
    for (ptrdiff_t i = start; i < stop; i++) {
        const double value = factors ? vector[i] * factors[i] : vector[i];
        for (int f = 0; f < count; f++) sums[level(levels, f, i)] += value;
    }
}

static void add_vector_to_levels(const double *vector, const double *factors, levels_t levels,
                                 ptrdiff_t start, ptrdiff_t stop, double *sums) {
    BY_COUNT(levels, add_entries(count, vector, factors, levels, start, stop, sums));
}

INLINE void subtract_from_rows(int count, const double *table, ptrdiff_t ld, levels_t levels,
                               ptrdiff_t start, ptrdiff_t m, double *panel) {
    const ptrdiff_t ahead = least(LEVELS_AHEAD, levels.rows - start - m);
    for (ptrdiff_t i = start; i < start + m; i++, panel += ld) {
        fetch_levels(count, levels, i + ahead, table, ld);
        for (ptrdiff_t j = 0; j < ld; j += ABREAST) {
            vec row[ABREAST / LANES];
            EACH row[OWN] = AT(panel + j + a);
            for (int f = 0; f < count; f++)
                EACH row[OWN] -= AT(table + ld * level(levels, f, i) + j + a);
            EACH AT(panel + j + a) = row[OWN];
        }
    }
}

static void subtract_levels(const double *table, ptrdiff_t ld, levels_t levels, ptrdiff_t start,
                            ptrdiff_t m, double *panel) {
    if (ld == 8) BY_COUNT(levels, subtract_from_rows(count, table, 8, levels, start, m, panel));
    else BY_COUNT(levels, subtract_from_rows(count, table, ld, levels, start, m, panel));
}

static void largest_squares(const double *panel, ptrdiff_t m, ptrdiff_t ld, double *out) {
    for (ptrdiff_t j = 0; j < ld; j += LANES) {
        vec most[2] = {AT(out + j), AT(out + j)};
        for (ptrdiff_t i = 0; i < m; i += 2)
            UNROLL for (int k = 0; k < 2; k++) {
                const vec own = AT(panel + least(i + k, m - 1) * ld + j);
                most[k] = larger(own * own, most[k]);
            }
        AT(out + j) = larger(most[0], most[1]);
    }
}

static void unpad(const double *panel, ptrdiff_t m, ptrdiff_t ld, ptrdiff_t p, double *out) {
    /* A whole vector spills into the next rows, which are written later. */
    const ptrdiff_t whole = (p + LANES - 1) / LANES * LANES;
    ptrdiff_t i = 0;
    for (; i * p + whole <= m * p && i < m; i++)
        for (ptrdiff_t j = 0; j < p; j += LANES) AT(out + i * p + j) = AT(panel + i * ld + j);
    for (; i < m; i++) __builtin_memcpy(out + i * p, panel + i * ld, p * sizeof(double));
}
