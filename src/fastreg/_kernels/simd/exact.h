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

static double compensated(const double *columns, ptrdiff_t width, ptrdiff_t m, const double *shift,
                          const double *vector, double *weights, double *high, double *low) {
    double *weights_low = weights + m;
    vec squares = {0};
    for (ptrdiff_t i = 0; i < m; i += LANES) {
        vec rough = {0}, error = {0};
        for (ptrdiff_t j = 0; j < width; j++)
            add_exactly(AT(columns + j * m + i), splat(shift[j]), splat(vector[j]), (vec){0}, &rough,
                        &error);
        const vec weight = AT(weights + i), residual = rough + error, factor = weight * residual;
        AT(weights + i) = factor;
        AT(weights_low + i) =
            product_error(weight, residual, factor) + weight * SUM_ERROR(rough, error, residual);
        squares += factor * residual;
    }
    for (ptrdiff_t j = 0; j < width - 1; j++) {
        vec rough = {high[j]}, error = {low[j]};
        for (ptrdiff_t i = 0; i < m; i += LANES)
            add_exactly(AT(columns + j * m + i), splat(shift[j]), AT(weights + i),
                        AT(weights_low + i), &rough, &error);
        high[j] = exact_total(rough, error, low + j);
    }
    return total(squares);
}
