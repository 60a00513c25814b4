"""A CSR matrix as bare arrays. Building one of SciPy's takes longer than solving a small model."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from fedrl.tabular._kernels import products
from fedrl.tabular._kernels.base import Floats, Indices


class Sparse(NamedTuple):
    """Entries may repeat a place, and then add up."""

    starts: Indices
    columns: Indices
    weights: Floats

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        return cls(
            np.ascontiguousarray(matrix.indptr, np.int32),
            np.ascontiguousarray(matrix.indices, np.int32),
            np.ascontiguousarray(matrix.data, np.float64),
        )

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    def dot(self, vector: Floats) -> Floats:
        return products.multiply(*self, vector)

    def spread(self, vector: Floats, width: int) -> Floats:
        """vector @ self."""
        shares = np.repeat(vector, self.lengths) * self.weights
        return np.asarray(np.bincount(self.columns, shares, width), np.float64)

    def times(self, right: "Sparse", factor: float = 1.0) -> "Sparse":
        return Sparse(*products.sparse_product(*self, *right, factor))

    def to_scipy(self, width: int) -> csr_array:
        return csr_array((self.weights, self.columns, self.starts), shape=(self.height, width))

    def transposed(self, width: int) -> "Sparse":
        return Sparse.of(self.to_scipy(width).T.tocsr())
