/* ABREAST problems on the same sparse columns, side by side: each index fetched serves them all. */

#define EACH UNROLL for (int a = 0; a < ABREAST; a += LANES)
#define OWN a / LANES

INLINE vec clipped(vec x, vec low, vec high) { return -larger(-larger(x, low), -high); }

/* residual -= column j times `change`. The residual's last row is its mean. */
INLINE void subtract_column(const columns_t *X, ptrdiff_t j, const vec *change, double *residual) {
    for (ptrdiff_t k = X->indptr[j], stop = X->indptr[j + 1]; k < stop; k++) {
        double *row = residual + ABREAST * (ptrdiff_t)X->indices[k];
        const vec x = splat(-X->data[k]);
        EACH AT(row + a) = FMA(x, change[OWN], AT(row + a));
    }
    EACH AT(residual + ABREAST * X->n + a) -= X->mean[j] * change[OWN];
}

static void subtract_columns(columns_t X, const ptrdiff_t *columns, ptrdiff_t count,
                             const double *changes, double *residual) {
    for (ptrdiff_t i = 0; i < count; i++) {
        vec change[ABREAST / LANES];
        EACH change[OWN] = AT(changes + ABREAST * i + a);
        subtract_column(&X, columns[i], change, residual);
    }
}

static void descend_abreast(columns_t X, const ptrdiff_t *columns, ptrdiff_t count,
                            const double *alphas, double *coefs, double *residual, double *steps,
                            double *worst) {
    for (ptrdiff_t i = 0; i < count; i++) {
        const ptrdiff_t j = columns[i], stop = X.indptr[j + 1];
        const double std = X.std[j], per_l1 = X.l1[j] > 0 ? 1 / X.l1[j] : 0;
        vec sums[2][ABREAST / LANES] = {0}, change[ABREAST / LANES];
        uint64_t moved = 0;
        ptrdiff_t k = X.indptr[j];
#define ROW(k) (residual + ABREAST * (ptrdiff_t)X.indices[k])
#define ADD(b) {                                                                          \
    __builtin_prefetch(ROW(k + b + ENTRIES_AHEAD), 1);                                    \
    EACH sums[b][OWN] = FMA(splat(X.data[k + b]), AT(ROW(k + b) + a), sums[b][OWN]); }
        for (; k + 2 <= stop; k += 2) {
            ADD(0) ADD(1)
        }
        if (k < stop) ADD(0)
        EACH {
            const vec old = AT(coefs + ABREAST * j + a), limit = AT(alphas + a) * X.l1[j];
            const vec curvature = std * std + AT(alphas + a) * X.l2[j], inverse = 1 / curvature;
            const vec target = sums[0][OWN] + sums[1][OWN] + std * std * old -
                               X.mean[j] * AT(residual + ABREAST * X.n + a);
            const vec new = clipped((target - clipped(target, -limit, limit)) * inverse,
                                    splat(X.lower[j]), splat(X.upper[j]));
            change[OWN] = new - old;
            const vec violation = larger(change[OWN], -change[OWN]) * curvature;
            moved |= lane_bits(new != old);
            AT(coefs + ABREAST * j + a) = new;
            if (steps) AT(steps + ABREAST * i + a) = change[OWN] * std;
            AT(worst + a) = larger(AT(worst + a), violation * (1 / std));
            AT(worst + ABREAST + a) = larger(AT(worst + ABREAST + a), violation * per_l1);
        }
        if (moved) subtract_column(&X, j, change, residual);
    }
}

static void dot_abreast(const double *x, const double *y, ptrdiff_t m, double *out) {
    vec sums[2][ABREAST / LANES] = {0};
    for (ptrdiff_t i = 0; i < m; i++, x += ABREAST, y += ABREAST) {
        EACH { /* taking turns lets the two chains of additions overlap */
            const vec sum = FMA(AT(x + a), AT(y + a), sums[0][OWN]);
            sums[0][OWN] = sums[1][OWN], sums[1][OWN] = sum;
        }
    }
    EACH AT(out + a) = sums[0][OWN] + sums[1][OWN];
}

static void axpy_abreast(const double *factors, const double *x, double *y, ptrdiff_t m) {
    for (ptrdiff_t i = 0; i < m; i++, x += ABREAST, y += ABREAST) {
        EACH AT(y + a) = FMA(AT(factors + a), AT(x + a), AT(y + a));
    }
}
