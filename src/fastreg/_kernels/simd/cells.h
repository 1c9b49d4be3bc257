/* Between groups of cells, and a table that has a row for each of their levels: see cells.pyx. */

/* As BY_COUNT, and with `weights` a constant where they are ones. */
#define WITH_WEIGHTS(own, call) { const double *const weights = own; BY_COUNT(cells.levels, call); }
#define BY_KIND(cells, call) \
    if (cells.weights) WITH_WEIGHTS(cells.weights, call) else WITH_WEIGHTS(NULL, call)

INLINE double weight_of(const double *weights, ptrdiff_t k) { return weights ? weights[k] : 1; }

/* A group's cells, and how far beyond each the table is fetched. */
typedef struct {
    ptrdiff_t start, stop, ahead;
} group_t;

INLINE group_t group_of(cells_t cells, ptrdiff_t g) {
    const ptrdiff_t stop = cells.starts[g + 1];
    return (group_t){cells.starts[g], stop, least(LEVELS_AHEAD, cells.levels.rows - stop)};
}

#define EACH_CELL(group) for (ptrdiff_t k = group.start; k < group.stop; k++)
#define FETCH(table, ld) __builtin_prefetch(table + ld * level(levels, 0, k + group.ahead))

INLINE void cell_value(int count, levels_t levels, ptrdiff_t k, const double *x, vec *value) {
    EACH value[OWN] = AT(x + ABREAST * level(levels, 0, k) + a);
    for (int f = 1; f < count; f++) EACH value[OWN] += AT(x + ABREAST * level(levels, f, k) + a);
}

INLINE void add_to_cell(int count, levels_t levels, ptrdiff_t k, const vec *value, double *table) {
    for (int f = 0; f < count; f++) {
        double *row = table + ABREAST * level(levels, f, k);
        EACH AT(row + a) += value[OWN];
    }
}

/* The weighted mean over a group's cells of x at their levels. */
INLINE void group_mean(int count, const double *weights, levels_t levels, group_t group,
                       const double *x, vec *mean) {
    vec value[ABREAST / LANES];
    double total = weights ? 0 : group.stop - group.start;
    EACH mean[OWN] = splat(0);
    EACH_CELL(group) {
        FETCH(x, ABREAST);
        cell_value(count, levels, k, x, value);
        EACH mean[OWN] += value[OWN] * weight_of(weights, k);
        if (weights) total += weights[k];
    }
    EACH mean[OWN] *= total > 0 ? 1 / total : 0;
}

INLINE void subtract_each_mean(int count, const double *weights, cells_t cells, const double *x,
                               double *out, ptrdiff_t ld) {
    vec mean[ABREAST / LANES];
    for (ptrdiff_t g = 0; g < cells.groups; g++) {
        group_mean(count, weights, cells.levels, group_of(cells, g), x, mean);
        EACH AT(out + g * ld + a) -= mean[OWN];
    }
}

static void subtract_means(cells_t cells, const double *x, double *out, ptrdiff_t ld) {
    BY_KIND(cells, subtract_each_mean(count, weights, cells, x, out, ld));
}

INLINE void eliminate_each(int count, const double *weights, cells_t cells,
                           const double *inverse_totals, double *sums, ptrdiff_t ld, double *table,
                           double *explained) {
    const levels_t levels = cells.levels;
    vec mean[ABREAST / LANES], value[ABREAST / LANES], squares[ABREAST / LANES] = {0};
    for (ptrdiff_t g = 0; g < cells.groups; g++, sums += ld) {
        const group_t group = group_of(cells, g);
        EACH {
            mean[OWN] = AT(sums + a) * inverse_totals[g];
            squares[OWN] += AT(sums + a) * mean[OWN];
            AT(sums + a) = mean[OWN];
        }
        EACH_CELL(group) {
            FETCH(table, ABREAST);
            EACH value[OWN] = -mean[OWN] * weight_of(weights, k);
            add_to_cell(count, levels, k, value, table);
        }
    }
    EACH AT(explained + a) = squares[OWN];
}

static void eliminate_groups(cells_t cells, const double *inverse_totals, double *sums,
                             ptrdiff_t ld, double *table, double *explained) {
    BY_KIND(cells,
            eliminate_each(count, weights, cells, inverse_totals, sums, ld, table, explained));
}

static void add_border(cells_t cells, ptrdiff_t g, int factor, int first, ptrdiff_t split,
                       const double *sums, double per_total, ptrdiff_t width, ptrdiff_t ld,
                       double *table) {
    const levels_t levels = cells.levels;
    const group_t group = group_of(cells, g);
    ptrdiff_t varies = 0;
    EACH_CELL(group) varies |= level(levels, factor, k) ^ level(levels, factor, group.start);
    if (!varies) return;
    EACH_CELL(group) {
        const double *later = table + ld * level(levels, factor, k + group.ahead);
        double *row = table + ld * level(levels, factor, k);
        const double share = weight_of(cells.weights, k) * per_total;
        for (ptrdiff_t j = 0; j < width; j += ABREAST) {
            __builtin_prefetch(later + j);
            EACH AT(row + j + a) += AT(sums + j + a) * share;
        }
    }
    for (int f = first; f < levels.count; f++)
        EACH_CELL(group) {
            const ptrdiff_t place = ld * level(levels, factor, k) + level(levels, f, k) - split;
            table[place] -= weight_of(cells.weights, k);
        }
}

INLINE void schur_groups(int count, const double *weights, cells_t cells, const double *x,
                         double *out) {
    const levels_t levels = cells.levels;
    vec mean[ABREAST / LANES], value[ABREAST / LANES];
    for (ptrdiff_t g = 0; g < cells.groups; g++) {
        const group_t group = group_of(cells, g);
        group_mean(count, weights, levels, group, x, mean);
        EACH_CELL(group) {
            FETCH(out, ABREAST);
            cell_value(count, levels, k, x, value);
            EACH value[OWN] = (value[OWN] - mean[OWN]) * weight_of(weights, k);
            add_to_cell(count, levels, k, value, out);
        }
    }
}

static void schur_product(cells_t cells, const double *x, double *out) {
    BY_KIND(cells, schur_groups(count, weights, cells, x, out));
}
