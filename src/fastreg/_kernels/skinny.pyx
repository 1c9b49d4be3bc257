"""Products of the rows start:stop of a matrix with a few vectors, at the speed of memory."""
from .simd cimport simd


def dots(const double[:, ::1] rows, const double[:, ::1] vectors, double[:, ::1] out,
         Py_ssize_t start, Py_ssize_t stop):
    """out = vectors @ rows.T"""
    with nogil:
        simd.double_dots(&rows[start, 0], stop - start, &vectors[0, 0], vectors.shape[0],
                         rows.shape[1], &out[0, start], out.shape[1])


def axpys(const double[:, ::1] rows, const double[:, ::1] factors, double[:, ::1] out,
          Py_ssize_t start, Py_ssize_t stop):
    """out += factors @ rows"""
    with nogil:
        simd.double_axpys(&rows[start, 0], stop - start, &factors[0, start], factors.shape[1],
                          &out[0, 0], out.shape[0], rows.shape[1])
