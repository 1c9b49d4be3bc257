from .structure cimport Structure


cdef class Images:
    cdef double[:, ::1] state
    cdef const Py_ssize_t[::1] members
    cdef Py_ssize_t length
    cdef readonly double precision

    cdef void products(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                       double *out) noexcept nogil
    cdef void add(self, Py_ssize_t first, Py_ssize_t size, Py_ssize_t lane, Py_ssize_t lanes,
                  const double *changes) noexcept nogil
    cdef void block(self, Py_ssize_t first, Py_ssize_t size, double *out) noexcept nogil
    cdef void read(self, Py_ssize_t lane, double *out) noexcept nogil
    cdef void write(self, Py_ssize_t lane, const double *image) noexcept nogil
    cdef double energy(self, const double *image, const double *change) noexcept nogil
