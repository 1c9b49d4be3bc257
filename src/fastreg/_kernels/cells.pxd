from .simd cimport cells_t


cdef class Cells:
    cdef cells_t cells
    cdef Py_ssize_t[::1] starts
    cdef int[::1] codes, owners
    cdef double[::1] weights
    cdef readonly Py_ssize_t levels, size
    cdef readonly double pairs

    cdef Py_ssize_t merged(self, Py_ssize_t group, Py_ssize_t first, Py_ssize_t last, int *places,
                           int *levels, double *weights) noexcept nogil
