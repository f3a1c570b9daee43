"""Points, meshes and true functions on the sphere."""

import numpy as np
from scipy import stats
from scipy.spatial import ConvexHull

from credibly.spaces import Mesh


def sample_uniform(n, rng):
    points = rng.normal(size=(n, 3))
    return points / np.linalg.norm(points, axis=1)[:, None]


def make_fibonacci_lattice(n):
    z = 1 - (2 * np.arange(n) + 1) / n
    longitudes = np.pi * (1 + 5**0.5) * np.arange(n)
    return np.column_stack(
        [np.sqrt(1 - z * z) * np.cos(longitudes), np.sqrt(1 - z * z) * np.sin(longitudes), z]
    )


def make_hull_mesh(points):
    return Mesh(points, ConvexHull(points).simplices)


def evaluate_reference_function(points):
    x, y, z = points.T
    return np.sin(3 * x) * np.cos(2 * y) + np.exp(-20 * (1 - z))


class ClusterMixture:
    """A mixture of von Mises–Fisher distributions with random centers and a uniform background.

    `components` are pairs (weight, concentration). The background has the remaining weight.
    """

    def __init__(self, components, rng):
        self.weights = np.array([weight for weight, _ in components])
        self.distributions = [
            stats.vonmises_fisher(sample_uniform(1, rng)[0], kappa) for _, kappa in components
        ]

    def rvs(self, n, rng):
        *counts, uniform_count = rng.multinomial(n, [*self.weights, max(1 - self.weights.sum(), 0)])
        samples = [
            distribution.rvs(k, rng)
            for distribution, k in zip(self.distributions, counts, strict=True)
        ]
        return rng.permutation(np.vstack([*samples, sample_uniform(uniform_count, rng)]))

    def pdf(self, points):
        return (
            self.weights @ [distribution.pdf(points) for distribution in self.distributions]
            + (1 - self.weights.sum()) / 4 / np.pi
        )
