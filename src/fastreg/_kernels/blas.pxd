# BLAS and LAPACK for row-major matrices: their "lower" is our upper triangle.
from libc.limits cimport INT_MAX
from scipy.linalg.cython_blas cimport dgemm, dsyrk
from scipy.linalg.cython_lapack cimport dpotrf, dpotrs, dsyev, dtpqrt

from .simd cimport STRIP, ahead_t, simd


cdef enum:
    # Up to this width a panel is multiplied as it is: repacking it would cost more than it saves.
    MOST_TILED = 256
    # So many strips stay in the second-level cache while the others pass by.
    CACHED_STRIPS = 5
    # So does a matrix of this many entries, for which our register tile then beats BLAS.
    MOST_CACHED = 65536


cdef inline int narrow(Py_ssize_t size) except -1 nogil:
    if size > INT_MAX:
        with gil:
            raise OverflowError(f"a dimension of {size} is too large for BLAS")
    return <int>size


cdef inline int add_gram(double sign, double *panel, Py_ssize_t m, Py_ssize_t width, Py_ssize_t ld,
                         double *out, ahead_t ahead) except -1 nogil:
    """The lower triangle of out += sign * panel.T @ panel. Both have rows of ld."""
    cdef int n = narrow(width), k = narrow(m), lda = narrow(ld)
    cdef double one = 1
    if ld <= MOST_TILED and sign > 0:
        simd.cross(panel, ld, width, panel, ld, m, out, ld, 1, ahead)
    else:
        dsyrk("U", "N", &n, &k, &sign, panel, &lda, &one, out, &lda)
    return 0


cdef inline int add_strip_gram(double *strips, int m, Py_ssize_t width, double *out,
                               Py_ssize_t ld) except -1 nogil:
    """The lower triangle of out += panel.T @ panel, for a panel of m rows held as strips."""
    cdef Py_ssize_t i, j, first = 0, count = (width + STRIP - 1) // STRIP
    cdef int height, breadth, strip = STRIP, ldc = narrow(ld)
    cdef double one = 1
    cdef (double *) left, right, block
    while first < count:
        for j in range(min(first + CACHED_STRIPS, count)):
            for i in range(max(first, j), min(first + CACHED_STRIPS, count)):
                left, right = strips + i * m * STRIP, strips + j * m * STRIP
                height, breadth = min(STRIP, width - i * STRIP), min(STRIP, width - j * STRIP)
                block = out + (i * ld + j) * STRIP
                if simd.lanes == 2:  # the portable loops, which BLAS's own outrun
                    dgemm("N", "T", &breadth, &height, &m, &one, right, &strip, left, &strip, &one,
                          block, &ldc)
                elif j < i and height == STRIP:
                    simd.cross_strips(left, right, m, block, ld)
                else:
                    simd.cross(left, STRIP, height, right, STRIP, m, block, ld, i == j,
                               ahead_t(NULL, 0))
        first += CACHED_STRIPS
    return 0


cdef inline int product(double *left, Py_ssize_t left_ld, Py_ssize_t m, double[:, ::1] right,
                        double *out) except -1 nogil:
    """out = left[:m, :len(right)] @ right. Left and out are padded to a multiple of 4 rows."""
    cdef int n = narrow(m), k = narrow(right.shape[0]), width = narrow(right.shape[1])
    cdef int lda = narrow(left_ld)
    cdef double one = 1, zero = 0
    if right.shape[0] * right.shape[1] <= MOST_CACHED:
        simd.product(left, left_ld, m, k, &right[0, 0], width, out)
    else:
        dgemm("N", "N", &width, &n, &k, &one, &right[0, 0], &width, left, &lda, &zero, out, &width)
    return 0


cdef inline int cholesky(char *triangle, double *matrix, Py_ssize_t size,
                         Py_ssize_t ld) except -1 nogil:
    """Factor in place; return 0, or the order of the first minor that is not positive."""
    cdef int n = narrow(size), lda = narrow(ld), info = 0
    dpotrf(triangle, &n, matrix, &lda, &info)
    return info


cdef inline int cholesky_solve(char *triangle, double *factor, Py_ssize_t size, Py_ssize_t ld,
                               double *vector) except -1 nogil:
    cdef int n = narrow(size), lda = narrow(ld), one = 1, info = 0
    dpotrs(triangle, &n, &one, factor, &lda, vector, &n, &info)
    return 0


cdef inline int eigenvalues(double *upper, Py_ssize_t size, double *values,
                            double *work) except -1 nogil:
    """Write them to `values`, ascending, destroying the matrix. `work` holds 3 * size."""
    cdef int n = narrow(size), lwork = narrow(3 * size), info = 0
    dsyev("N", "L", &n, upper, &n, values, work, &lwork, &info)
    return info


cdef inline int absorb_rows(double *factor, Py_ssize_t width, double *rows, Py_ssize_t m,
                            Py_ssize_t block, double *work) except -1 nogil:
    """Update a QR factor by m rows, both column-major. `work` holds 2 * block * width."""
    cdef int n = narrow(width), k = narrow(m), nb = narrow(block), zero = 0, info = 0
    dtpqrt(&k, &n, &zero, &nb, factor, &n, rows, &k, work, &nb, work + block * width, &info)
    return 0
