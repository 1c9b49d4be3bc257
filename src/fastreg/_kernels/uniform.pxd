from libc.stdint cimport uint64_t


cdef inline double uniform(uint64_t index) noexcept nogil:
    """A number between -1 and 1 that looks random, and depends on the index alone."""
    index = (index + 1) * 0x9E3779B97F4A7C15ULL  # 2**64 over the golden ratio
    index = (index ^ (index >> 32)) * 0x9E3779B97F4A7C15ULL
    return (<double><int>(index >> 32) + 0.5) / 2147483648.0
