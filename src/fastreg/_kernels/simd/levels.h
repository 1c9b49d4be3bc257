/* Between the rows of a panel and a table that has a row for each level of a factor. */

static void add_to_levels(const double *panel, ptrdiff_t m, ptrdiff_t ld, const int *codes,
                          const double *factors, double *table) {
    for (ptrdiff_t i = 0; i < m; i++, panel += ld) {
        double *row = table + codes[i] * ld;
        __builtin_prefetch(table + codes[least(i + LEVELS_AHEAD, m - 1)] * ld, 1);
        for (ptrdiff_t j = 0; j < ld; j += LANES)
            AT(row + j) = FMA(splat(factors[i]), AT(panel + j), AT(row + j));
    }
}

static void subtract_levels(const double *table, ptrdiff_t table_ld, const int *codes, ptrdiff_t m,
                            ptrdiff_t p, double *panel, ptrdiff_t ld) {
    /* The table is padded with zeros, so whole vectors do no harm where the panel has space. */
    const ptrdiff_t whole = least((p + LANES - 1) / LANES * LANES, ld / LANES * LANES);
    for (ptrdiff_t i = 0; i < least(m, LEVELS_AHEAD); i++)
        __builtin_prefetch(table + codes[i] * table_ld);
    for (ptrdiff_t i = 0; i < m; i++, panel += ld) {
        const double *row = table + codes[i] * table_ld;
        __builtin_prefetch(table + codes[least(i + LEVELS_AHEAD, m - 1)] * table_ld);
        ptrdiff_t j = 0;
        for (; j < whole; j += LANES) AT(panel + j) -= AT(row + j);
        for (; j < p; j++) panel[j] -= row[j];
    }
}

INLINE void cell_value(int factors, const int *codes, const double *x, vec *value) {
    EACH value[OWN] = AT(x + ABREAST * (ptrdiff_t)codes[0] + a);
    for (int f = 1; f < factors; f++)
        EACH value[OWN] += AT(x + ABREAST * (ptrdiff_t)codes[f] + a);
}

INLINE void schur_groups(int factors, cells_t cells, const double *x, double *out) {
    for (ptrdiff_t g = 0; g < cells.groups; g++) {
        vec mean[ABREAST / LANES] = {0}, value[ABREAST / LANES];
        double total = 0;
        for (ptrdiff_t k = cells.starts[g]; k < cells.starts[g + 1]; k++) {
            cell_value(factors, cells.codes + k * factors, x, value);
            EACH mean[OWN] = FMA(splat(cells.weights[k]), value[OWN], mean[OWN]);
            total += cells.weights[k];
        }
        EACH mean[OWN] *= 1 / total;
        for (ptrdiff_t k = cells.starts[g]; k < cells.starts[g + 1]; k++) {
            const int *codes = cells.codes + k * factors;
            cell_value(factors, codes, x, value);
            EACH value[OWN] = (value[OWN] - mean[OWN]) * cells.weights[k];
            for (int f = 0; f < factors; f++) {
                const ptrdiff_t later = ABREAST * (ptrdiff_t)codes[f + LEVELS_AHEAD * factors];
                __builtin_prefetch(x + later), __builtin_prefetch(out + later, 1);
                EACH AT(out + ABREAST * (ptrdiff_t)codes[f] + a) += value[OWN];
            }
        }
    }
}

static void schur_product(cells_t cells, const double *x, double *out) {
    if (cells.factors == 1) schur_groups(1, cells, x, out);
    else if (cells.factors == 2) schur_groups(2, cells, x, out);
    else schur_groups(cells.factors, cells, x, out);
}
