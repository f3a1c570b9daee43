"""A Gaussian process as its conditional mean given inducing points, plus a remainder."""

from collections.abc import Callable

import numpy as np
lazy from scipy.linalg import solve_triangular

from credibly._core import Floats

# kernel(s, t, a, b) is the covariance of the a-th derivative at s and the b-th at t, elementwise.
CovarianceKernel = Callable[[Floats, Floats, int, int], Floats]

# The remainder is drawn jointly at no more than this many neighbouring points.
BLOCK_SIZE = 2048


class InducingPointBasis:
    """Both a basis with standard normal coefficients, and its truncation remainder."""

    def __init__(self, kernel: CovarianceKernel, inducing_points: Floats) -> None:
        self._kernel, self._inducing_points = kernel, inducing_points
        covariance = kernel(inducing_points[:, None], inducing_points, 0, 0)
        # Smooth kernels are numerically singular. Counting this nugget as part of the kernel at the
        # inducing points keeps the basis exact there.
        self._nugget = 1e-15 * (len(inducing_points) + 100) * float(covariance.max()) + 1e-300
        self._factor = np.linalg.cholesky(covariance + self._nugget * np.eye(len(inducing_points)))

    def evaluate(self, coordinates: Floats, order: int = 0) -> Floats:

        covariance = self._kernel(self._inducing_points[:, None], coordinates, 0, order)
        if not order:
            covariance += self._nugget * (self._inducing_points[:, None] == coordinates)
        return np.asarray(
            solve_triangular(self._factor, covariance, lower=True, check_finite=False)
        ).T

    def compute_variance(self, coordinates: Floats, order: int) -> Floats:
        explained = np.square(self.evaluate(coordinates, order)).sum(axis=1)
        unexplained: Floats = self._kernel(coordinates, coordinates, order, order) - explained
        return np.maximum(unexplained, 0)

    def sample(
        self, coordinates: Floats, order: int, draw_count: int, rng: np.random.Generator
    ) -> Floats:
        paths = np.empty((draw_count, len(coordinates)))
        for block in np.array_split(
            np.argsort(coordinates), (len(coordinates) - 1) // BLOCK_SIZE + 1
        ):
            t, values = coordinates[block], self.evaluate(coordinates[block], order)
            variances, eigenvectors = np.linalg.eigh(
                self._kernel(t[:, None], t, order, order) - values @ values.T
            )
            factor = eigenvectors * np.sqrt(np.maximum(variances, 0))
            paths[:, block] = rng.standard_normal((draw_count, len(t))) @ factor.T
        return paths
