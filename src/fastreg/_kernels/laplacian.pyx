"""A Cholesky factor of a graph's Laplacian, as a preconditioner: exact as far as that is cheap.

One factor's own block of a Schur complement is a Laplacian, in which each group joins its levels in
a clique. Eliminating a node joins its neighbours in another. Where a clique would add too many
edges, a random tree with that clique as its mean takes its place. After Kyng and Sachdeva (2016),
"Approximate Gaussian elimination for Laplacians", with the sampling of Gao, Kyng and Spielman
(2023).
"""
from libc.stdint cimport uint64_t
from libc.stdlib cimport qsort

from .cells cimport Cells
from .simd cimport ABREAST

import numpy as np

cdef enum:
    # The largest cliques that are kept whole: of a group, and of an eliminated node.
    GROUP_CLIQUE = 16
    NODE_CLIQUE = 64


cdef struct Neighbour:
    double weight
    int node


cdef struct Edge:
    double weight
    int ends[2]
    int following[2]  # in the list of each end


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


cdef class Graph:
    """Weighted edges, each once: in a hash table, and in a list for each of its ends."""

    cdef Py_ssize_t nodes, size, capacity
    cdef int[::1] table, heads, degrees
    cdef unsigned char[::1] edge_space, clique_space
    cdef Edge *edges
    cdef Neighbour *clique
    cdef double[::1] tails
    cdef uint64_t state

    def __init__(self, Py_ssize_t nodes):
        self.nodes, self.state, self.tails = nodes, 1, np.zeros(nodes + 1)
        self.heads, self.degrees = np.full(nodes, -1, np.int32), np.zeros(nodes, np.int32)
        self.edge_space = np.empty(0, np.uint8)
        self.clique_space = np.empty(nodes * sizeof(Neighbour), np.uint8)
        self.clique = <Neighbour *>&self.clique_space[0]
        self.grow(4 * nodes)

    cdef grow(self, Py_ssize_t size):
        cdef Py_ssize_t k
        self.capacity = 1 << int(size).bit_length()
        space = np.empty(self.capacity * sizeof(Edge), np.uint8)
        space[:self.edge_space.shape[0]] = self.edge_space
        self.edge_space, self.table = space, np.full(2 * self.capacity, -1, np.int32)
        self.edges = <Edge *>&self.edge_space[0]
        for k in range(self.size):
            self.slot(self.edges[k].ends[0], self.edges[k].ends[1])[0] = k

    cdef inline int *slot(self, int low, int high) noexcept nogil:
        """The entry of the table that has this edge, or else -1. Those of a node lie together."""
        cdef uint64_t mask = 2 * self.capacity - 1
        cdef uint64_t place = (<uint64_t>low * 11400714819323198485ULL >> 32) + high
        cdef int *entry = &self.table[place & mask]
        while entry[0] >= 0 and (self.edges[entry[0]].ends[0] != low
                                 or self.edges[entry[0]].ends[1] != high):
            place += 2 * low + 1
            entry = &self.table[place & mask]
        return entry

    cdef inline void add(self, int a, int b, double weight) noexcept nogil:
        cdef int side
        cdef int *entry = self.slot(min(a, b), max(a, b))
        cdef Edge *edge = self.edges + self.size
        if entry[0] >= 0:
            self.edges[entry[0]].weight += weight
            return
        entry[0], edge.weight, edge.ends[0], edge.ends[1] = self.size, weight, min(a, b), max(a, b)
        for side in range(2):
            edge.following[side] = self.heads[edge.ends[side]]
            self.heads[edge.ends[side]] = self.size
            self.degrees[edge.ends[side]] += 1
        self.size += 1

    cdef int join(self, Py_ssize_t count, bint exact) except -1 nogil:
        """Add the first nodes of `clique`: each pair by the product of its weights over the sum."""
        cdef Py_ssize_t i, j, most = self.size + (count * count // 2 if exact else count)
        cdef Neighbour *near = self.clique
        cdef double *tails = &self.tails[0]
        cdef double share
        if most >= self.capacity:
            with gil:
                self.grow(most)
        if not exact:
            qsort(near, count, sizeof(Neighbour), by_weight)
        tails[count] = 0
        for i in range(count - 1, -1, -1):
            tails[i] = tails[i + 1] + near[i].weight
        for i in range(count - 1):
            share = near[i].weight / tails[0]
            if exact:
                for j in range(i + 1, count):
                    self.add(near[i].node, near[j].node, share * near[j].weight)
            else:
                j = later_one(tails, i, count, &self.state)
                self.add(near[i].node, near[j].node, share * tails[i + 1])
        return 0

    def add_groups(self, Cells cells, Py_ssize_t factor, int low):
        """Add one factor's block of the cells' Schur complement. Its levels count from `low`."""
        cdef Py_ssize_t g, i, count, most = cells.size // 8 + 16 * self.nodes
        cdef double[::1] weights = np.empty(self.nodes)
        cdef int[::1] places = np.zeros(cells.levels, np.int32), levels = np.empty_like(places)
        with nogil:
            for g in range(cells.cells.groups):
                count = cells.distinct(g, factor, factor + 1, &places[0], &levels[0], &weights[0])
                for i in range(count):
                    self.clique[i] = Neighbour(weights[i], levels[i] - low)
                self.join(count, count <= GROUP_CLIQUE and self.size < most)

    def __iadd__(self, Graph other):
        cdef Py_ssize_t k
        if self.size + other.size >= self.capacity:
            self.grow(self.size + other.size)
        for k in range(other.size):
            self.add(other.edges[k].ends[0], other.edges[k].ends[1], other.edges[k].weight)
        return self


cdef class Buckets:
    """Nodes by their degrees, in doubly linked rings. That of degree d begins at `nodes + d`."""

    cdef int[::1] before, after
    cdef int nodes, least

    def __init__(self, int nodes):
        self.before, self.after = np.tile(np.arange(2 * nodes, dtype=np.int32), (2, 1))
        self.nodes = self.least = nodes

    cdef inline void remove(self, int node) noexcept nogil:
        self.after[self.before[node]] = self.after[node]
        self.before[self.after[node]] = self.before[node]

    cdef inline void place(self, int node, int degree) noexcept nogil:
        cdef int head = self.nodes + degree
        self.remove(node)
        self.before[node], self.after[node] = head, self.after[head]
        self.before[self.after[head]] = node
        self.after[head] = node
        self.least = min(self.least, head)

    cdef inline int pop(self) noexcept nogil:
        """Remove a node of the least degree."""
        while self.after[self.least] == self.least:
            self.least += 1
        cdef int node = self.after[self.least]
        self.remove(node)
        return node


cdef class Cholesky:
    cdef int[::1] order, columns
    cdef double[::1] inverse_pivots, shares
    cdef Py_ssize_t[::1] starts

    def __init__(self, Graph graph):
        """Eliminate nodes of the least degree in turn. It uses the graph up."""
        cdef Py_ssize_t i, k, count, gone = 0, most = graph.size + graph.size // 4 + 1000
        cdef int node, side, place
        cdef Edge *edge
        cdef Buckets buckets = Buckets(graph.nodes)
        cdef int[::1] linked = np.flatnonzero(graph.degrees).astype(np.int32)
        self.order, self.inverse_pivots = np.empty_like(linked), np.zeros(linked.shape[0])
        self.starts = np.zeros(linked.shape[0] + 1, np.intp)
        with nogil:
            for k in range(linked.shape[0]):
                buckets.place(linked[k], graph.degrees[linked[k]])
            for k in range(linked.shape[0]):
                node = self.order[k] = buckets.pop()
                count, place, graph.degrees[node] = 0, graph.heads[node], -1
                while place >= 0:
                    edge = graph.edges + place
                    side = edge.ends[1] == node
                    place = edge.following[side]
                    if graph.degrees[edge.ends[1 - side]] >= 0:
                        graph.clique[count] = Neighbour(edge.weight, edge.ends[1 - side])
                        graph.degrees[edge.ends[1 - side]] -= 1
                        count += 1
                gone += count
                graph.join(count, count <= NODE_CLIQUE and graph.size - gone < most)
                for i in range(count):
                    buckets.place(graph.clique[i].node, graph.degrees[graph.clique[i].node])
                # The last node of a component has no pivot: it stays at zero.
                self.inverse_pivots[k] = 1 / graph.tails[0] if graph.tails[0] > 0 else 0
                self.starts[k + 1] = gone
        self.collect(graph)

    cdef collect(self, Graph graph):
        """Each edge is an entry in the column of the end that was eliminated first."""
        cdef Py_ssize_t k, own
        cdef int side
        cdef Py_ssize_t[::1] turns = np.empty(graph.nodes, np.intp), places = np.array(self.starts)
        cdef Edge *edge
        self.columns, self.shares = np.empty(graph.size, np.int32), np.empty(graph.size)
        for k in range(self.order.shape[0]):
            turns[self.order[k]] = k
        for k in range(graph.size):
            edge = graph.edges + k
            side = turns[edge.ends[1]] < turns[edge.ends[0]]
            own = turns[edge.ends[side]]
            self.columns[places[own]] = edge.ends[1 - side]
            self.shares[places[own]] = edge.weight * self.inverse_pivots[own]
            places[own] += 1

    def solve(self, double[:, ::1] x):
        """In place, for ABREAST columns. The rows of nodes without an edge are left as they are."""
        cdef Py_ssize_t k, i, a
        cdef double own[ABREAST]
        cdef double share
        cdef double *row
        with nogil:
            for k in range(self.order.shape[0]):
                for a in range(ABREAST):
                    own[a] = x[self.order[k], a]
                for i in range(self.starts[k], self.starts[k + 1]):
                    row, share = &x[self.columns[i], 0], self.shares[i]
                    for a in range(ABREAST):
                        row[a] += share * own[a]
            for k in range(self.order.shape[0] - 1, -1, -1):
                for a in range(ABREAST):
                    own[a] = x[self.order[k], a] * self.inverse_pivots[k]
                for i in range(self.starts[k], self.starts[k + 1]):
                    row, share = &x[self.columns[i], 0], self.shares[i]
                    for a in range(ABREAST):
                        own[a] += share * row[a]
                for a in range(ABREAST):
                    x[self.order[k], a] = own[a]
