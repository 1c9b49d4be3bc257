/* Sums in double-double arithmetic. */

/* The rounding errors of sum = a + b (Knuth) and of product = a * b. */
#define SUM_ERROR(a, b, sum) (((a) - ((sum) - ((sum) - (a)))) + ((b) - ((sum) - (a))))

INLINE vec product_error(vec a, vec b, vec product) {
#if LANES == 2
    return (vec){fma(a[0], b[0], -product[0]), fma(a[1], b[1], -product[1])};
#else
    return FMA(a, b, -product);
#endif
}

/* (high, low) += (row - shift) * (factor + factor_low) */
INLINE void add_exactly(vec row, vec shift, vec factor, vec factor_low, vec *high, vec *low) {
    vec x = row - shift, x_low = SUM_ERROR(row, -shift, x);
    vec product = x * factor, sum = *high + product;
    *low += SUM_ERROR(*high, product, sum) + product_error(x, factor, product) +
            (x_low * factor + x * factor_low);
    *high = sum;
}

/* The sum of all lanes of (high, low), as a rough sum and its error. */
INLINE double exact_total(vec high, vec low, double *error) {
    double rough = high[0];
    *error = total(low);
    UNROLL for (int k = 1; k < LANES; k++) {
        double sum = rough + high[k];
        *error += SUM_ERROR(rough, high[k], sum);
        rough = sum;
    }
    return rough;
}

static double exact_dot(const double *x, const double *y, ptrdiff_t m, double *error) {
    vec high = {0}, low = {0}, x_end = {0}, y_end = {0};
    ptrdiff_t j = 0;
    for (; j + LANES <= m; j += LANES)
        add_exactly(AT(x + j), (vec){0}, AT(y + j), (vec){0}, &high, &low);
    for (int k = 0; j + k < m; k++) x_end[k] = x[j + k], y_end[k] = y[j + k];
    add_exactly(x_end, (vec){0}, y_end, (vec){0}, &high, &low);
    return exact_total(high, low, error);
}

static double compensated(const double *row, ptrdiff_t ld, const double *shift,
                          const double *vector, double weight, double *high, double *low) {
    vec lanes = {0}, lanes_low = {0};
    for (ptrdiff_t j = 0; j < ld; j += LANES)
        add_exactly(AT(row + j), AT(shift + j), AT(vector + j), (vec){0}, &lanes, &lanes_low);
    double error, rough = exact_total(lanes, lanes_low, &error);
    double residual = rough + error, factor = weight * residual;
    double factor_low = fma(weight, residual, -factor) + weight * SUM_ERROR(rough, error, residual);
    for (ptrdiff_t j = 0; j < ld; j += LANES)
        add_exactly(AT(row + j), AT(shift + j), splat(factor), splat(factor_low),
                    (vec *)(high + j), (vec *)(low + j));
    return residual;
}
