"""The posterior of a function: a finite mixture of Gaussian, or Student, processes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from credibly._core import Floats, Indices
from credibly._numerics import student
from credibly._numerics.roots import solve_increasing
from credibly._numerics.units import TINY
from credibly.inference.conjugate.diagonalization import DiagonalizedModel
from credibly.inference.conjugate.grid import ConjugateFit
from credibly.spaces import Domain
from credibly.spaces.bases.basis import Basis

PRUNED_MASS = 3e-3  # The least probable components are dropped, up to this much in all.
MAX_WORK_ARRAY_SIZE = 2**22


class ComponentGroup(NamedTuple):
    """The mixture components that share one diagonalised model."""

    model: DiagonalizedModel
    weights: Floats
    ratios: Floats
    noise_variances: Floats
    regularity: float


class CoefficientBatch(NamedTuple):
    """Draws from one group: their rows in the output, their γ, and their prior scales."""

    group: ComponentGroup
    rows: Indices
    gammas: Floats
    scales: Floats


def prune_components(
    fits: Sequence[ConjugateFit],
) -> list[tuple[ConjugateFit, ComponentGroup]]:
    """Return the fits that have non-negligible posterior weight, each with its components."""
    all_log_weights = np.concatenate([fit.quadrature.log_weights for fit in fits])
    ranked = np.sort(np.exp(all_log_weights - all_log_weights.max()))
    min_weight = ranked[np.searchsorted(ranked.cumsum(), PRUNED_MASS * ranked.sum())]
    total = ranked[ranked >= min_weight].sum()
    groups = []
    for fit in fits:
        ratios, noise_variances, log_weights = fit.quadrature
        weights = np.exp(log_weights - all_log_weights.max())
        if (keep_mask := weights >= min_weight).any():
            group = ComponentGroup(
                fit.model,
                weights[keep_mask] / total,
                ratios[keep_mask],
                noise_variances[keep_mask],
                fit.prior.regularity,
            )
            groups.append((fit, group))
    return groups


@dataclass(frozen=True, eq=False)
class ProcessMixture:
    """The distribution of offset + f or, with an `order` and a `domain`, of a derivative in x."""

    groups: Sequence[ComponentGroup]
    dof: float = math.inf  # Of the noise variance, and so of every Student component.
    offset: float = 0.0
    order: int = 0
    domain: Domain | None = None

    def with_ratios(self, ratios: Sequence[Floats]) -> Self:
        groups = [
            group._replace(ratios=group_ratios)
            for group, group_ratios in zip(self.groups, ratios, strict=True)
        ]
        return replace(self, groups=groups)

    def mean(self, coordinates: Floats) -> Floats:
        totals: dict[Basis, Floats] = {}
        for model, weights, ratios, *_ in self.groups:
            coefficients = model.to_coefficients(
                weights @ model.compute_variances(ratios) * model.scores
            )
            totals[model.basis] = totals.get(model.basis, 0.0) + coefficients
        means = [
            np.sum([self._evaluate(basis, chunk) @ total for basis, total in totals.items()], 0)
            for chunk in self._split_points(coordinates)
        ]
        return np.asarray(self.offset + np.concatenate(means))

    def moments(self, coordinates: Floats) -> Floats:
        """Return the mean and the standard deviation, with shape (2, point_count)."""
        variance_factor = 1 / (1 - 2 / self.dof)
        columns = []
        for chunk in self._split_points(coordinates):
            means, variances = self._compute_component_moments(chunk)
            mean = self._weights @ means
            columns.append(
                [mean, np.sqrt(self._weights @ (variance_factor * variances + (means - mean) ** 2))]
            )
        return np.asarray(np.hstack(columns) + np.array([[self.offset], [0.0]]))

    def compute_influence_variances(
        self, coordinates: Floats, sources: Floats, scores: Floats
    ) -> Floats:
        """Return the sum of the squared influences on the mean of rows at `sources`.

        `scores` are their residuals times their weights. The most probable component is used.
        """
        model, weights, ratios, *_ = max(self.groups, key=lambda group: group.weights.sum())
        variances = model.compute_variances(ratios[[weights.argmax()]])[0]
        gammas = model.evaluate_directions(model.basis.evaluate(sources)) * variances
        influences = model.to_coefficients(gammas * scores[:, None]).T
        chunks = (self._evaluate(model.basis, chunk) for chunk in self._split_points(coordinates))
        return np.concatenate([((chunk @ influences) ** 2).sum(axis=1) for chunk in chunks])

    def quantiles(
        self, coordinates: Floats, q: Sequence[float], noise: Floats | None = None
    ) -> Floats:
        """Return one row for each `q`. With the sd `noise`, they are of a new observation."""
        columns = []
        first_row = 0
        for chunk in self._split_points(coordinates):
            means, variances = self._compute_component_moments(chunk)
            if noise is not None:
                noise_variances = np.concatenate([group.noise_variances for group in self.groups])
                relative = noise_variances / (self._weights @ np.sqrt(noise_variances)) ** 2
                variances += np.outer(relative, noise[first_row : first_row + len(chunk)] ** 2)
            columns.append(
                [self._solve_quantile(means, np.sqrt(variances), probability) for probability in q]
            )
            first_row += len(chunk)
        return self.offset + np.hstack(columns)

    def sample(
        self,
        coordinates: Floats,
        draw_count: int,
        rng: np.random.Generator,
        *,
        white_remainder: bool = False,
    ) -> Floats:
        """Draw paths, with shape (draw_count, point_count).

        `white_remainder` is a shortcut for bands. It draws the truncation remainder as white noise,
        whose maximum is larger than the remainder's, and reuses that noise across paths.
        """
        paths = np.empty((draw_count, len(coordinates)))
        is_one_chunk = len(self._split_points(coordinates)) == 1
        values = self._evaluate_bases(coordinates) if is_one_chunk else None
        leading = self._get_leading_factor(coordinates)
        # The coefficients of a seed must not depend on the points, so that draws can be paired.
        remainder_rng = np.random.default_rng(rng.integers(2**63))
        white = remainder_rng.standard_normal((64 * white_remainder, len(coordinates)))
        for group, rows, gammas, scales in self.sample_coefficients(draw_count, rng):
            basis = group.model.basis
            coefficients = group.model.to_coefficients(gammas)
            if values:
                group_paths = coefficients @ values[basis].T
            else:
                chunks = (self._evaluate(basis, chunk) for chunk in self._split_points(coordinates))
                group_paths = np.hstack([coefficients @ chunk.T for chunk in chunks])
            if remainder := group.model.expansion.remainder:
                if white_remainder:
                    sds = np.sqrt(remainder.compute_variance(coordinates, self.order))
                    remainder_draws = (white * sds)[rows % len(white)]
                else:
                    remainder_draws = remainder.sample(
                        coordinates, self.order, len(rows), remainder_rng
                    )
                remainder_draws *= scales[:, None]
                group_paths += remainder_draws * leading if self.order else remainder_draws
            paths[rows] = group_paths
        paths += self.offset
        return paths

    def sample_coefficients(
        self, draw_count: int, rng: np.random.Generator
    ) -> Iterator[CoefficientBatch]:
        """Yield `draw_count` draws in the diagonal bases, in batches of bounded size."""
        assignments = rng.choice(len(self._weights), draw_count, p=self._weights)
        variance_factors = (
            np.ones(draw_count)
            if math.isinf(self.dof)
            else self.dof / rng.chisquare(self.dof, draw_count)
        )
        first = 0
        for group in self.groups:
            variances = group.model.compute_variances(group.ratios)
            assigned = np.flatnonzero(
                (first <= assignments) & (assignments < first + len(variances))
            )
            batch_size = MAX_WORK_ARRAY_SIZE // variances.shape[1] + 1
            for start in range(0, len(assigned), batch_size):
                rows = assigned[start : start + batch_size]
                components = assignments[rows] - first
                noise = np.sqrt(group.noise_variances[components] * variance_factors[rows])
                gammas = noise[:, None] * rng.standard_normal((len(rows), variances.shape[1]))
                gammas = (
                    gammas * np.sqrt(variances)[components]
                    + (variances * group.model.scores)[components]
                )
                yield CoefficientBatch(
                    group, rows, gammas, noise * np.sqrt(group.ratios[components])
                )
            first += len(variances)

    @property
    def _weights(self) -> Floats:
        return np.concatenate([group.weights for group in self.groups])

    def _split_points(self, coordinates: Floats) -> list[Floats]:
        width = max(len(self._weights), *(len(group.model.scores) for group in self.groups))
        return np.array_split(coordinates, len(coordinates) * width // MAX_WORK_ARRAY_SIZE + 1)

    def _evaluate(self, basis: Basis, coordinates: Floats) -> Floats:
        if self.domain is None:
            return basis.evaluate(coordinates)
        factors = self.domain.get_chain_rule_factors(coordinates, self.order).items()
        return np.asarray(
            sum(factor[:, None] * basis.evaluate(coordinates, k) for k, factor in factors)
        )

    def _get_leading_factor(self, coordinates: Floats) -> Floats | float:
        """Return the chain rule's factor on the top derivative, which dominates the remainder."""
        if self.domain is None:
            return 1.0
        return self.domain.get_chain_rule_factors(coordinates, self.order)[self.order]

    def _evaluate_bases(self, coordinates: Floats) -> dict[Basis, Floats]:
        bases = {group.model.basis for group in self.groups}
        return {basis: self._evaluate(basis, coordinates) for basis in bases}

    def _compute_component_moments(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Return the centre and squared scale of each component (rows) at each point (columns)."""
        values = self._evaluate_bases(coordinates)
        means, variances = [], []
        squared_factor = self._get_leading_factor(coordinates) ** 2
        for model, _, ratios, noise_variances, _ in self.groups:
            directions = model.evaluate_directions(values[model.basis]).T
            gamma_variances = model.compute_variances(ratios)
            remainder_variance = model.expansion.compute_remainder_variance(coordinates, self.order)
            remainder_variances = np.outer(ratios, squared_factor * remainder_variance)
            means.append((gamma_variances * model.scores) @ directions)
            variances.append(
                noise_variances[:, None] * (gamma_variances @ directions**2 + remainder_variances)
                + TINY
            )
        return np.vstack(means), np.vstack(variances)

    def _solve_quantile(self, means: Floats, scales: Floats, q: float) -> Floats:
        # Mirror an upper quantile, so that the equation is in a lower tail.
        sign, tail = (-1, 1 - q) if q > 0.5 else (1, q)
        weights = self._weights
        means = sign * means
        component_quantiles = means + scales * (
            ndtri(tail) if math.isinf(self.dof) else stdtrit(self.dof, tail)
        )

        def evaluate_residual(t: Floats, indices: Indices) -> tuple[Floats, Floats]:
            cdf, pdf = student.compute_cdf_and_pdf(
                (t - means[:, indices]) / scales[:, indices], self.dof
            )
            return weights @ cdf / tail - 1, weights @ (pdf / scales[:, indices]) / tail

        return sign * solve_increasing(
            evaluate_residual,
            component_quantiles.min(axis=0),
            component_quantiles.max(axis=0),
            weights @ component_quantiles,
        )
