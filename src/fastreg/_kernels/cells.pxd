from .simd cimport cells_t


cdef class Cells:
    cdef cells_t cells
    cdef object arrays
    cdef readonly Py_ssize_t levels, size

    cdef Py_ssize_t distinct(self, Py_ssize_t group, Py_ssize_t first, Py_ssize_t last, int *places,
                             int *levels, double *weights) noexcept nogil
