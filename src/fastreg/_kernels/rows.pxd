from .simd cimport ahead_t, layout_t


cdef enum:
    MAX_PANEL = 256


cdef class Rows:
    cdef readonly Py_ssize_t n, p, ld
    cdef const double[::1] shift

    cdef void pack(self, const Py_ssize_t *rows, Py_ssize_t m, const double *shift,
                   double *panel, Py_ssize_t ld) noexcept nogil
    cdef void pack_range(self, Py_ssize_t start, Py_ssize_t m, const double *shift,
                         double *panel, Py_ssize_t ld) noexcept nogil
    cdef ahead_t pack_for_tiles(self, const Py_ssize_t *rows, Py_ssize_t m, double *panel,
                                Py_ssize_t ld, const char **later) noexcept nogil
    cdef Py_ssize_t panel_height(self) noexcept
    cdef object panel_buffer(self, Py_ssize_t m)
    cdef void load(self, Py_ssize_t start, Py_ssize_t m, double *panel) noexcept nogil
    cdef void multiply(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                       const double *vector, bint squared, double *out) noexcept nogil
    cdef void accumulate(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                         const double *factors, double *out) noexcept nogil
    cdef void column_sums(self, Py_ssize_t start, Py_ssize_t m, const double *panel,
                          const double *factors, double *out) noexcept nogil
    cdef int add_gram(self, const Py_ssize_t *rows, Py_ssize_t m, const double *y,
                      const double *weights, double *panel, double *out) except -1 nogil


cdef class DenseRows(Rows):
    cdef object owner
    cdef const char *data
    cdef Py_ssize_t row_step
    cdef const Py_ssize_t *chosen_rows
    cdef layout_t layout
    cdef bint contiguous

    cdef inline const char *address(self, Py_ssize_t row) noexcept nogil:
        row = min(row, self.n - 1)
        return self.data + self.row_step * (self.chosen_rows[row] if self.chosen_rows else row)

    cdef void pack_columns(self, const char **starts, Py_ssize_t m, Py_ssize_t first,
                           Py_ssize_t width, double *panel, Py_ssize_t ld) noexcept nogil
    cdef void pack_strips(self, const Py_ssize_t *rows, Py_ssize_t m, double *strips) noexcept nogil


cdef inline double *aligned(double[::1] buffer) noexcept nogil:
    """The first cache-line boundary in a buffer that has 8 spare entries."""
    return <double *>((<size_t>&buffer[0] + 63) // 64 * 64)


cdef double[:, ::1] as_panel(matrix)


cdef inline void add_hessian_product(Rows rows, Py_ssize_t start, Py_ssize_t stop,
                                     Py_ssize_t height, double *panel, const double *weights,
                                     const double *theta, double *out) noexcept nogil:
    """Add the weighted sum of [x - shift, 1] times its product with theta, a panel at a time."""
    cdef Py_ssize_t i, m
    cdef double fitted[MAX_PANEL]
    while start < stop:
        m = min(height, stop - start)
        rows.load(start, m, panel)
        rows.multiply(start, m, panel, theta, False, fitted)
        for i in range(m if weights else 0):
            fitted[i] *= weights[start + i]
        rows.accumulate(start, m, panel, fitted, out)
        start += m
