/* The scalar definition of each family of losses. Selects stand in for branches, so that the loops
 * over them vectorise. The numbers in FAMILIES are the codes in _problem/loss.py. */
#include <math.h>

#include "simd.h"

#define FAMILIES(X) X(0, quadratic) X(1, hinge) X(2, student) X(3, bisquare)

typedef struct {
    double value, derivative, curvature;
} point_t;

static inline double clip(double x, double low, double high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

/* A parabola on either side of zero, until the residual's size reaches delta; then linear. */
static inline point_t quadratic(loss_t loss, double r) {
    double curvature = r > 0 ? loss.curvature_right : loss.curvature_left;
    double inner = clip(r, -loss.delta, loss.delta), beyond = inner == r ? 0.0 : r - inner;
    return (point_t){curvature * inner * (0.5 * inner + beyond), curvature * inner,
                     inner == r ? curvature : 0.0};
}

/* max(t, 0), averaged over t ± h. */
static inline point_t ramp(double t, double h) {
    double rate = h > 0 ? 0.5 / h : 1e300, slope = clip(t * rate + 0.5, 0.0, 1.0);
    return (point_t){t > h ? t : h * slope * slope, slope, fabs(t) < h ? rate : 0.0};
}

/* Flat within ± epsilon and straight on either side; the kinks are rounded over ± smoothing. */
static inline point_t hinge(loss_t loss, double r) {
    point_t up = ramp(r - loss.epsilon, loss.smoothing);
    point_t down = ramp(-r - loss.epsilon, loss.smoothing);
    return (point_t){loss.slope_right * up.value - loss.slope_left * down.value,
                     loss.slope_right * up.derivative + loss.slope_left * down.derivative,
                     loss.slope_right * up.curvature - loss.slope_left * down.curvature};
}

/* Minus the log density of Student's t, times the square of its scale. */
static inline point_t student(loss_t loss, double r) {
    double z = r * r / (loss.df * loss.scale * loss.scale);
    double weight = (loss.df + 1) / (loss.df * (1 + z));
    return (point_t){0.5 * (loss.df + 1) * loss.scale * loss.scale * log1p(z), weight * r,
                     weight * (2 / (1 + z) - 1)};
}

/* Tukey's: constant past the cutoff. */
static inline point_t bisquare(loss_t loss, double r) {
    double inner = clip(r, -loss.cutoff, loss.cutoff), ratio = inner / loss.cutoff;
    double z = ratio * ratio;
    return (point_t){inner * inner * (3 - z * (3 - z)) / 6, inner * (1 - z) * (1 - z),
                     (1 - z) * (1 - 5 * z)};
}
