#include <stdlib.h>
#include <string.h>

#include "simd.h"

extern const simd_t simd_baseline, simd_avx2, simd_avx512;

/* The widest level that the processor has, unless FASTREG_VECTOR_LEVEL names a narrower one. */
const simd_t *simd_select(void) {
#if defined(__x86_64__)
    const char *limit = getenv("FASTREG_VECTOR_LEVEL");
    if (!limit) limit = "";
    __builtin_cpu_init();
    if (strcmp(limit, "baseline") && __builtin_cpu_supports("avx2") &&
        __builtin_cpu_supports("fma")) {
        if (strcmp(limit, "avx2") && __builtin_cpu_supports("avx512f") &&
            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512vl"))
            return &simd_avx512;
        return &simd_avx2;
    }
#endif
    return &simd_baseline;
}
