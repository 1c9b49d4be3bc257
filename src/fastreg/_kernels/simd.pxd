# The loops that simd/simd.h documents, and small helpers that all kernels share.
from libc.stdint cimport int32_t

ctypedef const double *source  # an array that a loop only reads


cdef extern from "simd.h" nogil:
    enum:
        ABREAST, ENTRIES_AHEAD, STRIP, SKETCH_WIDTH, FLOAT64, FLOAT32, INT8, UINT8

    ctypedef struct loss_t:
        int family
        double parameters[4]

    ctypedef struct layout_t:
        ptrdiff_t step, rows_ahead, bytes_ahead
        const ptrdiff_t *columns
        int type

    ctypedef struct ahead_t:
        const char **rows
        ptrdiff_t bytes

    ctypedef struct columns_t:
        ptrdiff_t n
        const double *data
        const int *indices
        const ptrdiff_t *indptr
        const double *mean
        const double *std
        const double *l1
        const double *l2
        const double *lower
        const double *upper

    ctypedef struct levels_t:
        const int *codes
        ptrdiff_t count, step, rows, low

    ctypedef struct cells_t:
        ptrdiff_t groups
        const ptrdiff_t *starts
        levels_t levels
        const double *weights

    ctypedef struct simd_t:
        const char *name
        int lanes
        void pack(const char **, ptrdiff_t, ptrdiff_t, layout_t, source, double *, ptrdiff_t) nogil
        void scale(double *, ptrdiff_t, ptrdiff_t, source) nogil
        void transpose(source, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *, ptrdiff_t) nogil
        void multiply(source, ptrdiff_t, ptrdiff_t, source, int, double *) nogil
        void accumulate(source, ptrdiff_t, ptrdiff_t, source, double *) nogil
        void column_sums(source, ptrdiff_t, ptrdiff_t, source, double *, ptrdiff_t) nogil
        void cross(source, ptrdiff_t, ptrdiff_t, source, ptrdiff_t, ptrdiff_t, double *, ptrdiff_t,
                   int, ahead_t) nogil
        void cross_strips(source, source, ptrdiff_t, double *, ptrdiff_t) nogil
        void product(source, ptrdiff_t, ptrdiff_t, ptrdiff_t, source, ptrdiff_t, double *) nogil
        void gather(source, const int *, const ptrdiff_t *, source, ptrdiff_t, source, ptrdiff_t,
                    ptrdiff_t, double *, ptrdiff_t) nogil
        double compensated(source, ptrdiff_t, ptrdiff_t, source, source, double *, double *,
                           double *) nogil
        double exact_dot(source, source, ptrdiff_t, double *) nogil
        void loss(loss_t, source, ptrdiff_t, double *, double *, double *) nogil
        void loss_of_fit(loss_t, source, double, source, source, ptrdiff_t, double *, double *,
                         double *, double *) nogil
        ptrdiff_t check_duals(loss_t, source, source, source, double, ptrdiff_t, double *, double *,
                              double *) nogil
        ptrdiff_t sizes_in_bands(source, source, ptrdiff_t, source, ptrdiff_t *, double *) nogil
        double dot(source, source, ptrdiff_t) nogil
        void axpy(double, source, double *, ptrdiff_t) nogil
        void quantise(source, ptrdiff_t, source, source, source, int32_t *) nogil
        void sketch_product(const int32_t *, ptrdiff_t, const int32_t *, ptrdiff_t, int32_t *) nogil
        void inflate(const int32_t *, double, double, source, double, source, double *,
                     double *) nogil
        void subtract_rows(source *, source, ptrdiff_t, double *, ptrdiff_t) nogil
        void forward(source, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *, ptrdiff_t) nogil
        void backward(source, ptrdiff_t, ptrdiff_t, double *) nogil
        void subtract_columns(columns_t, const ptrdiff_t *, ptrdiff_t, source, double *) nogil
        void descend_abreast(columns_t, const ptrdiff_t *, ptrdiff_t, source, double *, double *,
                             double *, double *) nogil
        void pair_bytes(const char **, ptrdiff_t, ptrdiff_t, ptrdiff_t, layout_t, int32_t *) nogil
        void pack_apart(source *, ptrdiff_t, ptrdiff_t, ptrdiff_t, source, double *,
                        ptrdiff_t) nogil
        void largest_squares(source, ptrdiff_t, ptrdiff_t, double *) nogil
        void unpad(source, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *) nogil
        void add_to_levels(source, ptrdiff_t, ptrdiff_t, levels_t, ptrdiff_t, source,
                           double *) nogil
        void subtract_levels(source, ptrdiff_t, levels_t, ptrdiff_t, ptrdiff_t, double *) nogil
        void add_vector_to_levels(source, source, levels_t, ptrdiff_t, ptrdiff_t, double *) nogil
        void subtract_means(cells_t, source, double *, ptrdiff_t) nogil
        void eliminate_groups(cells_t, source, double *, ptrdiff_t, double *, double *) nogil
        void add_border(cells_t, ptrdiff_t, int, int, ptrdiff_t, source, double, ptrdiff_t,
                        ptrdiff_t, double *) nogil
        void schur_product(cells_t, source, double *) nogil
        void dot_abreast(source, source, ptrdiff_t, double *) nogil
        void axpy_abreast(source, source, double *, ptrdiff_t) nogil
        void bidiagonal_squares(source, ptrdiff_t, source, source, double *) nogil
        void single_dots(const float *, ptrdiff_t, const float *, ptrdiff_t, ptrdiff_t, double *,
                         ptrdiff_t) nogil
        void single_axpys(const float *, ptrdiff_t, const float *, ptrdiff_t, float *, ptrdiff_t,
                          ptrdiff_t) nogil
        void double_dots(source, ptrdiff_t, source, ptrdiff_t, ptrdiff_t, double *, ptrdiff_t) nogil
        void double_axpys(source, ptrdiff_t, source, ptrdiff_t, double *, ptrdiff_t,
                          ptrdiff_t) nogil

    const simd_t *simd


cdef inline Py_ssize_t padded(Py_ssize_t width) noexcept nogil:
    return (width + 7) // 8 * 8


cdef inline levels_t as_levels(const int[:, :] codes, Py_ssize_t low) noexcept:
    """From a contiguous row of codes for each factor."""
    cdef levels_t levels
    levels.codes = &codes[0, 0] if codes.shape[1] else NULL
    levels.count, levels.rows, levels.low = codes.shape[0], codes.shape[1], low
    levels.step = codes.strides[0] // <Py_ssize_t>sizeof(int)
    return levels


cdef inline Py_ssize_t level(levels_t levels, Py_ssize_t factor, Py_ssize_t row) noexcept nogil:
    return levels.codes[factor * levels.step + row] - levels.low


cdef inline double clip(double x, double low, double high) noexcept nogil:
    return min(max(x, low), high)


cdef inline double soft_threshold(double x, double threshold) noexcept nogil:
    return x - clip(x, -threshold, threshold)


cdef inline loss_t as_loss(kernel):
    cdef loss_t loss
    cdef double *values = loss.parameters
    loss.family, values[0], values[1], values[2], values[3] = kernel.code
    return loss
