from .simd cimport ahead_t


cdef enum:
    MAX_PANEL = 256


cdef class Rows:
    cdef readonly Py_ssize_t n, p
    cdef Py_ssize_t ld
    cdef const double[::1] shift

    cdef void pack(self, const Py_ssize_t *rows, Py_ssize_t m, const double *shift,
                   double *panel, Py_ssize_t ld) noexcept nogil
    cdef ahead_t pack_for_tiles(self, const Py_ssize_t *rows, Py_ssize_t m, double *panel,
                                Py_ssize_t ld, const char **later) noexcept nogil
    cdef void load(self, Py_ssize_t start, Py_ssize_t m, double *panel) noexcept nogil
    cdef void multiply(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                       const double *vector, bint squared, double *out) noexcept nogil
    cdef void accumulate(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                         const double *factors, double *out) noexcept nogil
    cdef void column_sums(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                          const double *factors, double *out) noexcept nogil
    cdef int add_gram(self, const Py_ssize_t *rows, Py_ssize_t m, const double *y,
                      const double *weights, double *panel, double *out) except -1 nogil


cdef inline double *aligned(double[::1] buffer) noexcept nogil:
    """The first cache-line boundary in a buffer that has 8 spare entries."""
    return <double *>((<size_t>&buffer[0] + 63) // 64 * 64)
