"""An approximate Cholesky factor of a graph's Laplacian, as a preconditioner.

Eliminating a node joins its neighbours in a clique. A random tree with that clique as its mean
takes its place, so the graph never gains an edge. After Kyng and Sachdeva (2016), "Approximate
Gaussian elimination for Laplacians", with the sampling of Gao, Kyng and Spielman (2023).

One factor's own block of a Schur complement is a Laplacian: each group is such a clique.
"""
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport qsort

from .cells cimport Cells
from .simd cimport ABREAST

import numpy as np


cdef struct Neighbour:
    double weight
    int node
    int edge


cdef int by_weight(const void *first, const void *second) noexcept nogil:
    cdef const Neighbour *a = <const Neighbour *>first
    cdef const Neighbour *b = <const Neighbour *>second
    return (a.weight > b.weight) - (a.weight < b.weight) or a.node - b.node


cdef inline double uniform(uint64_t *state) noexcept nogil:
    """A linear congruential generator with Knuth's constants: the same numbers on every run."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return (state[0] >> 11) * (1.0 / 9007199254740992.0)


cdef inline Py_ssize_t later_one(const double *tails, Py_ssize_t i, Py_ssize_t count,
                                 uint64_t *state) noexcept nogil:
    """One of the places after i, by their weights; `tails` are the sums from each place on."""
    cdef double goal = uniform(state) * tails[i + 1]
    cdef Py_ssize_t half, low = i + 1, size = count - low
    while size > 1:
        half = size // 2
        low += half * (tails[low + half] > goal)
        size -= half
    return low


def sampled_edges(Cells cells, Py_ssize_t factor, Py_ssize_t most):
    """Edges whose Laplacian is near a factor's block of the cells' Schur complement: their ends, as
    the halves of 64 bits, and their weights. None if there are more than `most`."""
    cdef Py_ssize_t g, i, j, count, found = 0
    cdef int bits = int(2 * most + 2).bit_length()
    cdef int64_t key
    cdef uint64_t slot, state = 1, mask = (<uint64_t>1 << bits) - 1
    keys_array, weights_array = np.empty(most + 1, np.int64), np.empty(most + 1)
    cdef int64_t[::1] keys = keys_array
    cdef int[::1] table = np.zeros(mask + 1, np.int32)  # one more than the place among the keys
    cdef double[::1] sums = weights_array, weights = np.empty(cells.levels)
    cdef double[::1] tails = np.zeros(cells.levels + 1)
    cdef int[::1] places = np.zeros(cells.levels, np.int32), levels = np.empty_like(places)
    with nogil:
        for g in range(cells.cells.groups):
            count = cells.merged(g, factor, factor + 1, &places[0], &levels[0], &weights[0])
            tails[count] = 0
            for i in range(count - 1, -1, -1):
                tails[i] = tails[i + 1] + weights[i]
            for i in range(count - 1):
                j = later_one(&tails[0], i, count, &state)
                key = <int64_t>max(levels[i], levels[j]) << 32 | min(levels[i], levels[j])
                slot = <uint64_t>key * 11400714819323198485ULL >> (64 - bits)
                while table[slot] and keys[table[slot] - 1] != key:
                    slot = (slot + 1) & mask
                if not table[slot]:
                    if found == most:
                        with gil:
                            return None
                    keys[found], sums[found] = key, 0
                    found += 1
                    table[slot] = found
                sums[table[slot] - 1] += weights[i] * (tails[i + 1] / tails[0])
    return keys_array[:found], weights_array[:found]


cdef class ApproximateCholesky:
    # Edge e has the halves 2e and 2e + 1. Each is in one node's list, and ends at the other.
    cdef int[::1] ends, following, heads, degrees, places, order, columns
    cdef double[::1] weights, tails, inverse_pivots, shares
    cdef Py_ssize_t[::1] starts
    cdef Neighbour *neighbours
    cdef Py_ssize_t done
    cdef uint64_t state

    def __init__(self, ends, weights, Py_ssize_t nodes):
        """Edges have two `ends` each, and may repeat."""
        cdef Py_ssize_t i, half
        cdef unsigned char[::1] space = np.empty((nodes + 1) * sizeof(Neighbour), np.uint8)
        self.neighbours, self.state = <Neighbour *>&space[0], 1
        self.ends, self.weights = np.array(ends, np.int32).ravel(), np.array(weights)
        self.following, self.heads = np.empty_like(self.ends), np.full(nodes, -1, np.int32)
        self.degrees, self.places, self.order = np.zeros((3, nodes), np.int32)
        self.tails, self.inverse_pivots = np.zeros((2, nodes + 1))
        self.starts = np.zeros(nodes + 1, np.intp)
        self.columns, self.shares = np.empty(0, np.int32), np.empty(0)
        for half in range(self.ends.shape[0]):
            self.attach(half, self.ends[half ^ 1])
        # Nodes of low degree go first, in a scattered order, which keeps the factor short.
        cdef int[::1] waiting
        cdef int limit
        left = np.random.default_rng(0).permutation(np.flatnonzero(self.degrees)).astype(np.int32)
        while len(left):
            degrees = np.asarray(self.degrees)[left]
            waiting, limit = left, max(2, degrees.min(), int(0.8 * degrees.mean()))
            self.reserve(self.starts[self.done] + limit * len(left))
            with nogil:
                for i in range(waiting.shape[0]):
                    if self.degrees[waiting[i]] <= limit:
                        self.eliminate(waiting[i])
                        waiting[i] = -1
            left = left[left >= 0]
        self.ends = self.following = self.weights = None

    cdef reserve(self, Py_ssize_t size):
        if size > self.columns.shape[0]:
            used, size = self.starts[self.done], max(size, 2 * self.columns.shape[0])
            columns, shares = np.empty(size, np.int32), np.empty(size)
            columns[:used], shares[:used] = self.columns[:used], self.shares[:used]
            self.columns, self.shares = columns, shares

    cdef inline void attach(self, Py_ssize_t half, int node) noexcept nogil:
        self.following[half], self.heads[node] = self.heads[node], half
        self.degrees[node] += 1

    cdef void eliminate(self, int node) noexcept nogil:
        """Write the node's column of the factor, and give its edges to a tree on its neighbours."""
        cdef Py_ssize_t i, j, count = 0, start = self.starts[self.done]
        cdef int other, half = self.heads[node]
        cdef Neighbour *near = self.neighbours
        while half >= 0:
            other = self.ends[half]
            if self.weights[half >> 1] > 0:
                if self.places[other] < count and near[self.places[other]].node == other:
                    near[self.places[other]].weight += self.weights[half >> 1]
                    self.weights[half >> 1] = 0
                    self.degrees[other] -= 1
                else:
                    self.places[other] = count
                    near[count] = Neighbour(self.weights[half >> 1], other, half)
                    count += 1
            half = self.following[half]
        qsort(near, count, sizeof(Neighbour), by_weight)
        self.tails[count] = 0
        for i in range(count - 1, -1, -1):
            self.tails[i] = self.tails[i + 1] + near[i].weight
        for i in range(count):
            self.columns[start + i] = near[i].node
            self.shares[start + i] = near[i].weight / self.tails[0]
            half = near[i].edge
            self.weights[half >> 1] = self.shares[start + i] * self.tails[i + 1]
            if i < count - 1:
                j = later_one(&self.tails[0], i, count, &self.state)
                self.ends[half ^ 1] = near[j].node
                self.attach(half, near[j].node)
            else:
                self.degrees[near[i].node] -= 1
        # The last node of a component has no pivot: it stays at zero.
        self.inverse_pivots[self.done] = 1 / self.tails[0] if count else 0
        self.order[self.done] = node
        self.done += 1
        self.starts[self.done] = start + count

    def solve(self, double[:, ::1] x):
        """In place, for ABREAST columns. The rows of nodes without an edge are left as they are."""
        cdef Py_ssize_t k, i, a
        cdef double own[ABREAST]
        cdef double share
        cdef double *row
        with nogil:
            for k in range(self.done):
                for a in range(ABREAST):
                    own[a] = x[self.order[k], a]
                for i in range(self.starts[k], self.starts[k + 1]):
                    row, share = &x[self.columns[i], 0], self.shares[i]
                    for a in range(ABREAST):
                        row[a] += share * own[a]
            for k in range(self.done - 1, -1, -1):
                for a in range(ABREAST):
                    own[a] = x[self.order[k], a] * self.inverse_pivots[k]
                for i in range(self.starts[k], self.starts[k + 1]):
                    row, share = &x[self.columns[i], 0], self.shares[i]
                    for a in range(ABREAST):
                        own[a] += share * row[a]
                for a in range(ABREAST):
                    x[self.order[k], a] = own[a]
