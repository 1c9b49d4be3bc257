"""Products of the rows start:stop of a matrix with a few vectors, at the speed of memory."""
from .simd cimport simd

ctypedef fused real:
    float
    double


def dots(const real[:, ::1] rows, const real[:, ::1] vectors, double[:, ::1] out, Py_ssize_t start,
         Py_ssize_t stop):
    """out = vectors @ rows.T"""
    with nogil:
        if real is float:
            simd.single_dots(&rows[start, 0], stop - start, &vectors[0, 0], vectors.shape[0],
                             rows.shape[1], &out[0, start], out.shape[1])
        else:
            simd.double_dots(&rows[start, 0], stop - start, &vectors[0, 0], vectors.shape[0],
                             rows.shape[1], &out[0, start], out.shape[1])


def axpys(const real[:, ::1] rows, const real[:, ::1] factors, real[:, ::1] out, Py_ssize_t start,
          Py_ssize_t stop):
    """out += factors @ rows"""
    with nogil:
        if real is float:
            simd.single_axpys(&rows[start, 0], stop - start, &factors[0, start], factors.shape[1],
                              &out[0, 0], out.shape[0], rows.shape[1])
        else:
            simd.double_axpys(&rows[start, 0], stop - start, &factors[0, start], factors.shape[1],
                              &out[0, 0], out.shape[0], rows.shape[1])
