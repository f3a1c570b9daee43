"""Random piecewise constant densities on equal cells of [0, 1], with conjugate updates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy.special import betaln, expit, gammaln, logit

from credibly._core import Floats


class PiecewiseConstantDistribution(Protocol):
    @property
    def cell_count(self) -> int: ...

    def condition_on(self, counts: Floats) -> tuple[Self, float]:
        """Return the posterior, and the log marginal density of the data."""

    def moments(self) -> Floats:
        """Return the mean and variance of the density in each cell, with shape (2, cell_count)."""

    def compute_cdf_moments(self, coordinates: Floats) -> Floats: ...

    def get_beta_marginals(self) -> Floats | None:
        """Return a and b, with shape (2, cell_count), if each cell's probability is Beta(a, b)."""

    def sample(self, draw_count: int, rng: np.random.Generator) -> Floats:
        """Draw densities, with shape (draw_count, cell_count)."""


def sample_log_gamma(shapes: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
    """Draw the logs of gamma variables, in rows. The variables underflow at small `shapes`."""
    size, small = (draw_count, len(shapes)), shapes < 1
    log_values = np.log(rng.standard_gamma(shapes + small, size))
    log_values[:, small] -= rng.standard_exponential((draw_count, small.sum())) / (
        shapes[small] + 1e-300
    )
    return log_values


def sample_dirichlet(shapes: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
    log_values = sample_log_gamma(shapes, draw_count, rng)
    gammas = np.exp(log_values - log_values.max(axis=1, keepdims=True))
    return np.asarray(gammas / gammas.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class DirichletHistogram:
    shapes: Floats

    @property
    def cell_count(self) -> int:
        return len(self.shapes)

    def condition_on(self, counts: Floats) -> tuple[DirichletHistogram, float]:
        prior_shapes, posterior_shapes = self.shapes, self.shapes + counts
        ratio = (gammaln(posterior_shapes) - gammaln(prior_shapes)).sum() + gammaln(
            prior_shapes.sum()
        )
        log_marginal = (
            ratio - gammaln(posterior_shapes.sum()) + counts.sum() * np.log(self.cell_count)
        )
        return DirichletHistogram(posterior_shapes), float(log_marginal)

    def moments(self) -> Floats:
        means = self.shapes / self.shapes.sum()
        variances = means * (1 - means) / (self.shapes.sum() + 1)
        return np.array([self.cell_count * means, self.cell_count**2 * variances])

    def compute_cdf_moments(self, coordinates: Floats) -> Floats:
        """F = Σ aₖωₖ has the variance (Σ aₖ² Eωₖ − (EF)²) / (Σ shapes + 1)."""
        masses = self.shapes / self.shapes.sum()
        cell = np.minimum(coordinates * self.cell_count, self.cell_count - 1).astype(np.intp)
        fraction, preceding_mass = (
            coordinates * self.cell_count - cell,
            np.append(0, masses.cumsum())[cell],
        )
        mean, square = (
            preceding_mass + fraction * masses[cell],
            preceding_mass + fraction**2 * masses[cell],
        )
        return np.array([mean, np.maximum(square - mean**2, 0) / (self.shapes.sum() + 1)])

    def get_beta_marginals(self) -> Floats | None:
        complements = self.shapes.sum() - self.shapes
        return np.array([self.shapes, complements]) if self.cell_count > 1 else None

    def sample(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return self.cell_count * sample_dirichlet(self.shapes, draw_count, rng)


@dataclass(frozen=True, eq=False)
class TreeLevel:
    """A level of a Pólya tree.

    A node's left child gets a Beta(left, right) fraction with `probability`, and otherwise one
    half.
    """

    left: Floats
    right: Floats
    probability: Floats

    def moments(self) -> tuple[Floats, Floats]:
        """Return the mean and variance of the left child's fraction."""
        total = self.left + self.right
        deviation = self.left / total - 0.5
        within = (0.25 - deviation**2) / (total + 1)
        return 0.5 + self.probability * deviation, self.probability * (
            within + (1 - self.probability) * deviation**2
        )


@dataclass(frozen=True, eq=False)
class PolyaTreeDistribution:
    """A Pólya tree. Its nodes are independent under both the prior and the posterior."""

    levels: Sequence[TreeLevel]

    @property
    def cell_count(self) -> int:
        return 1 << len(self.levels)

    def condition_on(self, counts: Floats) -> tuple[PolyaTreeDistribution, float]:
        levels = []
        log_marginal = 0.0
        for level in self.levels:
            left, right = counts.reshape(len(level.left), 2, -1).sum(axis=2).T
            a, b = level.left + left, level.right + right
            log_values = betaln(a, b) - betaln(level.left, level.right) + (left + right) * np.log(2)
            with np.errstate(divide="ignore"):
                log_mixture = np.logaddexp(
                    np.log(level.probability) + log_values, np.log1p(-level.probability)
                )
            log_marginal += float(log_mixture.sum())
            levels.append(TreeLevel(a, b, expit(logit(level.probability) + log_values)))
        return PolyaTreeDistribution(levels), log_marginal

    def moments(self) -> Floats:
        mean, variance = np.ones(1), np.zeros(1)
        for level in self.levels:
            fraction, fraction_variance = level.moments()
            factors, factor_variances = (
                2 * np.column_stack([fraction, 1 - fraction]),
                4 * fraction_variance[:, None],
            )
            variance = (
                variance[:, None] * (factors**2 + factor_variances)
                + mean[:, None] ** 2 * factor_variances
            ).ravel()
            mean = (mean[:, None] * factors).ravel()
        return np.array([mean, variance])

    def compute_cdf_moments(self, coordinates: Floats) -> Floats:
        """Recurse from the leaves: F is Y F′ in a left child, and Y + (1 − Y) F′ in a right one."""
        node = np.minimum(coordinates * self.cell_count, self.cell_count - 1).astype(np.intp)
        mean, variance = coordinates * self.cell_count - node, np.zeros(len(node))
        for level in self.levels[::-1]:
            node, right = np.divmod(node, 2)
            fraction, fraction_variance = (moment[node] for moment in level.moments())
            # In a right half, 1 − F is the product (1 − Y)(1 − F′).
            fraction, mean = np.abs(right - fraction), np.abs(right - mean)
            variance = variance * (fraction**2 + fraction_variance) + mean**2 * fraction_variance
            mean = np.abs(right - fraction * mean)
        return np.array([mean, variance])

    def get_beta_marginals(self) -> None:
        return None

    def sample(self, draw_count: int, rng: np.random.Generator) -> Floats:
        densities = np.ones((draw_count, 1))
        for level in self.levels:
            odds = sample_log_gamma(level.left, draw_count, rng) - sample_log_gamma(
                level.right, draw_count, rng
            )
            odds *= rng.random(odds.shape) < level.probability
            halves = [2 * densities * expit(odds), 2 * densities * expit(-odds)]
            densities = np.stack(halves, axis=2).reshape(draw_count, -1)
        return densities
