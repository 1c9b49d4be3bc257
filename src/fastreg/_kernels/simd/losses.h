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

/* Curvature a below zero and b above, until the residual's size reaches c; then linear. */
static inline point_t quadratic(loss_t loss, double r) {
    double bend = r > 0 ? loss.b : loss.a, inner = clip(r, -loss.c, loss.c);
    double beyond = inner == r ? 0.0 : r - inner;
    return (point_t){bend * inner * (0.5 * inner + beyond), bend * inner, inner == r ? bend : 0.0};
}

/* max(t, 0), averaged over t ± h. */
static inline point_t ramp(double t, double h) {
    double rate = h > 0 ? 0.5 / h : 1e300, slope = clip(t * rate + 0.5, 0.0, 1.0);
    return (point_t){t > h ? t : h * slope * slope, slope, fabs(t) < h ? rate : 0.0};
}

/* Slope a below -c, flat up to c, then slope b; the kinks are rounded over ± d. */
static inline point_t hinge(loss_t loss, double r) {
    point_t up = ramp(r - loss.c, loss.d), down = ramp(-r - loss.c, loss.d);
    return (point_t){loss.b * up.value - loss.a * down.value,
                     loss.b * up.derivative + loss.a * down.derivative,
                     loss.b * up.curvature - loss.a * down.curvature};
}

/* a degrees of freedom and scale b, in the residual's squared units. */
static inline point_t student(loss_t loss, double r) {
    double knee = loss.a * loss.b * loss.b, z = r * r / knee;
    double weight = (loss.a + 1) / (loss.a * (1 + z));
    return (point_t){0.5 * (loss.a + 1) * loss.b * loss.b * log1p(z), weight * r,
                     weight * (2 / (1 + z) - 1)};
}

/* Constant past a. */
static inline point_t bisquare(loss_t loss, double r) {
    double inner = clip(r, -loss.a, loss.a), z = (inner / loss.a) * (inner / loss.a);
    return (point_t){inner * inner * (3 - z * (3 - z)) / 6, inner * (1 - z) * (1 - z),
                     (1 - z) * (1 - 5 * z)};
}
