"""The compiled inner loops of the tabular solvers.

A sparse matrix is passed as its three CSR arrays. Indices are cast to unsigned, which spares Numba's test
for a negative index at every entry. No sum is reordered or threaded, so results repeat bit for bit.
"""
