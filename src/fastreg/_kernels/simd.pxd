from libc.stdint cimport int32_t


cdef extern from "simd.h" nogil:
    enum:
        STRIP, SKETCH_WIDTH

    ctypedef struct loss_t:
        int family
        double a, b, c, d

    ctypedef struct layout_t:
        ptrdiff_t step
        const ptrdiff_t *columns
        int single
        ptrdiff_t rows_ahead, bytes_ahead

    ctypedef struct ahead_t:
        const char **rows
        ptrdiff_t bytes

    ctypedef struct simd_t:
        const char *name
        int lanes
        void pack(const char **, ptrdiff_t, ptrdiff_t, layout_t, const double *, double *,
                  ptrdiff_t) noexcept nogil
        void scale(double *, ptrdiff_t, ptrdiff_t, const double *) noexcept nogil
        void transpose(const double *, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *,
                       ptrdiff_t) noexcept nogil
        void multiply(const double *, ptrdiff_t, ptrdiff_t, const double *, int,
                      double *) noexcept nogil
        void accumulate(const double *, ptrdiff_t, ptrdiff_t, const double *,
                        double *) noexcept nogil
        void column_sums(const double *, ptrdiff_t, ptrdiff_t, const double *, double *,
                         ptrdiff_t) noexcept nogil
        void cross(const double *, ptrdiff_t, ptrdiff_t, const double *, ptrdiff_t, ptrdiff_t,
                   double *, ptrdiff_t, int, ahead_t) noexcept nogil
        void cross_strips(const double *, const double *, ptrdiff_t, double *,
                          ptrdiff_t) noexcept nogil
        void product(const double *, ptrdiff_t, ptrdiff_t, ptrdiff_t, const double *, ptrdiff_t,
                     double *) noexcept nogil
        void gather(const double *, const int *, const ptrdiff_t *, const double *, ptrdiff_t,
                    const double *, ptrdiff_t, ptrdiff_t, double *, ptrdiff_t) noexcept nogil
        double compensated(const double *, ptrdiff_t, const double *, const double *, double,
                           double *, double *) noexcept nogil
        double exact_dot(const double *, const double *, ptrdiff_t, double *) noexcept nogil
        void loss(loss_t, const double *, ptrdiff_t, double *, double *, double *) noexcept nogil
        void forces(loss_t, const double *, double, const double *, const double *, ptrdiff_t,
                    double *, double *, double *, double *) noexcept nogil
        ptrdiff_t check_duals(loss_t, const double *, const double *, const double *, double,
                              ptrdiff_t, double *, double *, double *) noexcept nogil
        ptrdiff_t sizes_in_bands(const double *, const double *, ptrdiff_t, const double *,
                                 ptrdiff_t *, double *) noexcept nogil
        double dot(const double *, const double *, ptrdiff_t) noexcept nogil
        void axpy(double, const double *, double *, ptrdiff_t) noexcept nogil
        void quantise(const double *, ptrdiff_t, const double *, const double *, const double *,
                      int32_t *) noexcept nogil
        void sketch_product(const int32_t *, ptrdiff_t, const int32_t *, ptrdiff_t,
                            int32_t *) noexcept nogil
        void inflate(const int32_t *, double, double, const double *, double, const double *,
                     double *, double *) noexcept nogil
        void subtract_rows(const double **, const double *, ptrdiff_t, double *,
                           ptrdiff_t) noexcept nogil
        void forward(const double *, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *,
                     ptrdiff_t) noexcept nogil
        void backward(const double *, ptrdiff_t, ptrdiff_t, double *) noexcept nogil
        void bidiagonal_squares(const double *, ptrdiff_t, const double *, const double *,
                                double *) noexcept nogil

    const simd_t *simd_select()


cdef inline Py_ssize_t padded(Py_ssize_t width) noexcept nogil:
    return (width + 7) // 8 * 8


cdef inline loss_t as_loss(kernel):
    cdef loss_t loss
    loss.family, loss.a, loss.b, loss.c, loss.d = kernel.code
    return loss
