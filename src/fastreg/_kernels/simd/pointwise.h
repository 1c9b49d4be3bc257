/* Loops over residuals, which the compiler vectorises. */
#include "losses.h"

static void loss_loop(loss_t loss, const double *restrict residual, ptrdiff_t m,
                      double *restrict value, double *restrict derivative,
                      double *restrict curvature) {
#define LOOP(number, definition)                           \
    if (loss.family == number)                             \
        for (ptrdiff_t i = 0; i < m; i++) {                \
            point_t point = definition(loss, residual[i]); \
            value[i] = point.value;                        \
            derivative[i] = point.derivative;              \
            curvature[i] = point.curvature;                \
        }
    FAMILIES(LOOP)
}

static void loss_of_fit(loss_t loss, const double *restrict y, double y_shift,
                        const double *restrict fitted, const double *restrict weights, ptrdiff_t m,
                        double *restrict residual, double *restrict weighted_dual,
                        double *restrict values, double *restrict squares) {
#define LOOP_OF_FIT(number, definition)                        \
    if (loss.family == number)                                 \
        for (ptrdiff_t i = 0; i < m; i++) {                    \
            residual[i] = (y[i] - y_shift) - fitted[i];        \
            point_t point = definition(loss, residual[i]);     \
            weighted_dual[i] = weights[i] * point.derivative;  \
            values[i] += weights[i] * point.value;             \
            squares[i] += weighted_dual[i] * point.derivative; \
        }
    FAMILIES(LOOP_OF_FIT)
}

static ptrdiff_t check_duals(loss_t loss, const double *restrict residual,
                             const double *restrict dual, const double *restrict row_norms,
                             double rounding, ptrdiff_t m, double *restrict value,
                             double *restrict gap, double *restrict stray) {
    const double left = loss.slope_left, right = loss.slope_right, epsilon = loss.epsilon;
    ptrdiff_t count = 0;
    for (ptrdiff_t i = 0; i < m; i++) {
        double r = residual[i], u = dual[i], slack = rounding * row_norms[i];
        double low = (r - slack > epsilon ? right : 0.0) + (r - slack <= -epsilon ? left : 0.0);
        double high = (r + slack >= epsilon ? right : 0.0) + (r + slack < -epsilon ? left : 0.0);
        double up = right * (r - epsilon), down = left * (r + epsilon);
        value[i] = clip(up > down ? up : down, 0.0, INFINITY);
        gap[i] = value[i] + epsilon * fabs(u) - u * r;
        stray[i] = ((u < low) | (u > high)) ? 1.0 : 0.0;
        count += stray[i] != 0;
    }
    return count;
}

INLINE uint64_t in_bands(const double *residual, const double *weights, const double *ends,
                         double *sums) {
    uint64_t chosen = 0;
    vec mass = {0}, squares = {0};
    for (int i = 0; i < 64; i += LANES) {
        vec size = (vec)((flags)AT(residual + i) & INT64_MAX);
        flags inside = (size >= ends[0]) & (size <= ends[1]);
        inside |= (size >= ends[2]) & (size <= ends[3]);
        flags lower = (size < ends[0]) & ~inside;
        vec weight = (vec)((flags)AT(weights + i) & lower), kept = (vec)((flags)size & lower);
        chosen |= lane_bits(inside) << i;
        mass += weight;
        squares = FMA(weight * kept, kept, squares);
    }
    sums[0] += total(mass), sums[1] += total(squares);
    return chosen;
}

static ptrdiff_t sizes_in_bands(const double *residual, const double *weights, ptrdiff_t m,
                                const double *ends, ptrdiff_t *places, double *sums) {
    double ones[64], last[2][64];
    ptrdiff_t count = 0;
    for (int i = 0; i < 64; i++) ones[i] = 1;
    for (ptrdiff_t start = 0; start < m; start += 64) {
        const double *r = residual + start, *w = weights ? weights + start : ones;
        if (m - start < 64) { /* a NaN is in no band, and not lower */
            for (int i = 0; i < 64; i++)
                last[0][i] = i < m - start ? r[i] : NAN, last[1][i] = i < m - start ? w[i] : 0;
            r = last[0], w = last[1];
        }
        for (uint64_t left = in_bands(r, w, ends, sums); left; left &= left - 1)
            places[count++] = start + __builtin_ctzll(left);
    }
    return count;
}
