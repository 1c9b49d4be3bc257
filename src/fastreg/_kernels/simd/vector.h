/* A vector type whose width the compiler's flags fix, and the register tile that suits it. */
#include <math.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LEVEL "avx512"
#define LANES 8
#define TILE_ROWS 8
#define TILE_VECTORS 3
#define FMA _mm512_fmadd_pd
#define SINGLE_FMA _mm512_fmadd_ps
#define EVERY_OTHER(v, k) v[k], v[k + 2], v[k + 4], v[k + 6]
#elif defined(__AVX2__)
#include <immintrin.h>
#define LEVEL "avx2"
#define LANES 4
#define TILE_ROWS 4
#define TILE_VECTORS 3
#define FMA _mm256_fmadd_pd
#define SINGLE_FMA _mm256_fmadd_ps
#define EVERY_OTHER(v, k) v[k], v[k + 2]
#else
#define LEVEL "baseline"
#define LANES 2
#define TILE_ROWS 4
#define TILE_VECTORS 2
#define FMA(a, b, c) ((a) * (b) + (c))
#define SINGLE_FMA FMA
#define EVERY_OTHER(v, k) v[k]
#endif

#define ROUNDS (LANES / 4 + 1) /* of halving the lanes */
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
/* Into the second-level cache: requests for the first wait on its few miss buffers. */
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define AT(pointer) (*(vec *)(pointer))

typedef double vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));
typedef float vec32 __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float singles __attribute__((vector_size(8 * LANES), aligned(4), may_alias));
typedef int64_t flags __attribute__((vector_size(8 * LANES)));

INLINE vec splat(double x) { return x - (vec){0}; }

INLINE double total(vec v) {
#if LANES == 8
    return _mm512_reduce_add_pd(v);
#elif LANES == 4
    return (v[0] + v[2]) + (v[1] + v[3]);
#else
    return v[0] + v[1];
#endif
}

INLINE double single_total(singles v) {
    union { singles whole; vec32 halves[2]; } sum = {v};
    return total(__builtin_convertvector(sum.halves[0] + sum.halves[1], vec));
}

/* A bit for each lane of a comparison. */
INLINE uint64_t lane_bits(flags v) {
#if LANES == 8
    return _mm512_movepi64_mask((__m512i)v);
#elif LANES == 4
    return _mm256_movemask_pd((__m256d)v);
#else
    return (v[0] & 1) | (v[1] & 2);
#endif
}

/* x in the lanes where a comparison holds, and y in the others. */
INLINE vec chosen(flags where, vec x, vec y) {
    return (vec)(((flags)x & where) | ((flags)y & ~where));
}

INLINE vec larger(vec x, vec y) { return chosen(x > y, x, y); }

INLINE vec evens(vec a, vec b) { return (vec){EVERY_OTHER(a, 0), EVERY_OTHER(b, 0)}; }
INLINE vec odds(vec a, vec b) { return (vec){EVERY_OTHER(a, 1), EVERY_OTHER(b, 1)}; }

/* The total of each of LANES vectors, which it overwrites. */
INLINE vec totals(vec *v) {
    UNROLL for (int round = 0; round < ROUNDS; round++) {
        UNROLL for (int i = 0; i < LANES / 2; i++)
            v[i] = evens(v[2 * i], v[2 * i + 1]) + odds(v[2 * i], v[2 * i + 1]);
    }
    return v[0];
}

INLINE void transpose_square(vec *v) {
    UNROLL for (int round = 0; round < ROUNDS; round++) {
        vec next[LANES];
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            next[i] = evens(v[2 * i], v[2 * i + 1]);
            next[i + LANES / 2] = odds(v[2 * i], v[2 * i + 1]);
        }
        UNROLL for (int i = 0; i < LANES; i++) v[i] = next[i];
    }
}
