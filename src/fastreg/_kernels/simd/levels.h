/* Between rows, or groups of rows, and a table that has a row for each level of some factors. */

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

/* The largest factor's part of a table is the one that may not fit in cache. */
INLINE void fetch_level(levels_t levels, ptrdiff_t row, const double *table, ptrdiff_t ld) {
    __builtin_prefetch(table + ld * level(levels, 0, least(row + LEVELS_AHEAD, levels.rows - 1)));
}

INLINE void add_rows(int count, const double *panel, ptrdiff_t m, ptrdiff_t ld, levels_t levels,
                     ptrdiff_t start, const double *factors, double *table) {
    for (ptrdiff_t i = start; i < start + m; i++, panel += ld) {
        fetch_level(levels, i, table, ld);
        for (ptrdiff_t j = 0; j < ld; j += LANES) {
            const vec row = AT(panel + j) * (factors ? factors[i] : 1);
            for (int f = 0; f < count; f++) AT(table + ld * level(levels, f, i) + j) += row;
        }
    }
}

static void add_to_levels(const double *panel, ptrdiff_t m, ptrdiff_t ld, levels_t levels,
                          ptrdiff_t start, const double *factors, double *table) {
    if (ld == 8) BY_COUNT(levels, add_rows(count, panel, m, 8, levels, start, factors, table));
    else BY_COUNT(levels, add_rows(count, panel, m, ld, levels, start, factors, table));
}

INLINE void subtract_from_rows(int count, const double *table, ptrdiff_t ld, levels_t levels,
                               ptrdiff_t start, ptrdiff_t m, double *panel) {
    for (ptrdiff_t i = start; i < start + m; i++, panel += ld) {
        fetch_level(levels, i, table, ld);
        for (ptrdiff_t j = 0; j < ld; j += LANES) {
            vec row = AT(panel + j);
            for (int f = 0; f < count; f++) row -= AT(table + ld * level(levels, f, i) + j);
            AT(panel + j) = row;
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

INLINE double weight_of(cells_t cells, ptrdiff_t k) { return cells.weights ? cells.weights[k] : 1; }

INLINE void cell_value(int count, cells_t cells, ptrdiff_t k, const double *x, vec *value) {
    EACH value[OWN] = AT(x + ABREAST * level(cells.levels, 0, k) + a);
    for (int f = 1; f < count; f++)
        EACH value[OWN] += AT(x + ABREAST * level(cells.levels, f, k) + a);
}

/* The weighted mean over a group's cells of x at their levels. */
INLINE void group_mean(int count, cells_t cells, ptrdiff_t g, const double *x, vec *mean) {
    vec value[ABREAST / LANES];
    double total = 0;
    EACH mean[OWN] = splat(0);
    for (ptrdiff_t k = cells.starts[g]; k < cells.starts[g + 1]; k++) {
        fetch_level(cells.levels, k, x, ABREAST);
        cell_value(count, cells, k, x, value);
        EACH mean[OWN] = FMA(splat(weight_of(cells, k)), value[OWN], mean[OWN]);
        total += weight_of(cells, k);
    }
    EACH mean[OWN] *= total > 0 ? 1 / total : 0;
}

INLINE void subtract_each_mean(int count, cells_t cells, const double *x, double *out,
                               ptrdiff_t ld) {
    vec mean[ABREAST / LANES];
    for (ptrdiff_t g = 0; g < cells.groups; g++) {
        group_mean(count, cells, g, x, mean);
        EACH AT(out + g * ld + a) -= mean[OWN];
    }
}

static void subtract_means(cells_t cells, const double *x, double *out, ptrdiff_t ld) {
    BY_COUNT(cells.levels, subtract_each_mean(count, cells, x, out, ld));
}

INLINE void scatter_each(int count, cells_t cells, const double *values, ptrdiff_t ld,
                         ptrdiff_t width, double *table) {
    for (ptrdiff_t g = 0; g < cells.groups; g++, values += ld)
        for (ptrdiff_t k = cells.starts[g]; k < cells.starts[g + 1]; k++) {
            fetch_level(cells.levels, k, table, width);
            for (ptrdiff_t j = 0; j < width; j += LANES) {
                const vec share = AT(values + j) * weight_of(cells, k);
                for (int f = 0; f < count; f++)
                    AT(table + width * level(cells.levels, f, k) + j) -= share;
            }
        }
}

static void scatter_groups(cells_t cells, const double *values, ptrdiff_t ld, ptrdiff_t width,
                           double *table) {
    if (width == 8) BY_COUNT(cells.levels, scatter_each(count, cells, values, ld, 8, table));
    else BY_COUNT(cells.levels, scatter_each(count, cells, values, ld, width, table));
}

INLINE void schur_groups(int count, cells_t cells, const double *x, double *out) {
    vec mean[ABREAST / LANES], value[ABREAST / LANES];
    for (ptrdiff_t g = 0; g < cells.groups; g++) {
        group_mean(count, cells, g, x, mean);
        for (ptrdiff_t k = cells.starts[g]; k < cells.starts[g + 1]; k++) {
            fetch_level(cells.levels, k, out, ABREAST);
            cell_value(count, cells, k, x, value);
            EACH value[OWN] = (value[OWN] - mean[OWN]) * weight_of(cells, k);
            for (int f = 0; f < count; f++)
                EACH AT(out + ABREAST * level(cells.levels, f, k) + a) += value[OWN];
        }
    }
}

static void schur_product(cells_t cells, const double *x, double *out) {
    BY_COUNT(cells.levels, schur_groups(count, cells, x, out));
}
