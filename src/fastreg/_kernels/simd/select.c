#include <stdlib.h>
#include <string.h>

#include "simd.h"

extern const simd_t simd_baseline, simd_avx2, simd_avx512;

const simd_t *simd = &simd_baseline;

/* When a module is loaded, point `simd` at the widest level that the processor has, unless
 * FASTREG_VECTOR_LEVEL names a narrower one. */
__attribute__((constructor)) static void select_level(void) {
#if defined(__x86_64__)
    const char *limit = getenv("FASTREG_VECTOR_LEVEL");
    if (!limit) limit = "";
    __builtin_cpu_init();
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    int avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                 __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (avx2 && strcmp(limit, "baseline"))
        simd = avx512 && strcmp(limit, "avx2") ? &simd_avx512 : &simd_avx2;
#endif
}
