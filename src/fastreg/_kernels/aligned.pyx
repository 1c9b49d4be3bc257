"""Matrices whose rows begin on cache lines."""
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

import numpy as np


cdef in_buffer(buffer, Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t stride):
    """A matrix in a vector that has 8 spare entries."""
    cdef Py_buffer view
    PyObject_GetBuffer(buffer, &view, PyBUF_SIMPLE)
    cdef size_t offset = -<size_t>view.buf % 64
    PyBuffer_Release(&view)
    return np.ndarray((rows, columns), float, buffer, offset, (8 * stride, 8))


def on_cache_lines(Py_ssize_t rows, Py_ssize_t columns):
    """An empty matrix whose rows start on cache lines: an odd number apart, to use all its sets."""
    cdef Py_ssize_t stride = 8 * ((columns + 7) // 8 | 1)
    return in_buffer(np.empty(rows * stride + 8), rows, columns, stride)


def abreast_empty(Py_ssize_t rows, Py_ssize_t width):
    """A contiguous matrix whose rows are whole cache lines."""
    return in_buffer(np.empty(rows * width + 8), rows, width, width)


def abreast_zeros(Py_ssize_t rows, Py_ssize_t width=8):
    """As `abreast_empty`, of zeros."""
    return in_buffer(np.zeros(rows * width + 8), rows, width, width)
