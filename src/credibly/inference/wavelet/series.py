"""The posterior of the function that a posterior of basis coefficients defines."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import NoReturn

import numpy as np
from scipy.special import ndtri

from credibly._core import Floats, Indices, InputError, format_prior
from credibly._numerics.quantiles import compute_quantiles
from credibly.inference.bands import get_draw_count, sample_in_batches, simulate_critical_value
from credibly.inference.wavelet.coefficients import CoefficientDistribution
from credibly.priors.independent import OrthonormalTransform
from credibly.spaces.bases.basis import iterate_batches

MIN_DRAW_COUNT, MAX_DRAW_COUNT = 200, 2000
MAX_STORED_SIZE = 2**25  # The number of values in the stored draws, unless MIN_DRAW_COUNT binds.
NO_DERIVATIVE_MESSAGE = (
    "This prior defines no derivatives. Call curve with a Gaussian prior, such as prior=Series()."
)


def interpolate_samples(values: Floats, coordinates: Floats) -> Floats:
    """Interpolate linearly along the last axis of `values`, a uniform grid on [0, 1]."""
    left, fraction = _find_grid_cells(values.shape[-1], coordinates)
    if np.abs(fraction - (rounds_up := fraction > 0.5)).max(initial=0) < 1e-9:
        return np.take(values, left + rounds_up, axis=-1)
    return np.asarray(values[..., left] * (1 - fraction) + values[..., left + 1] * fraction)


def _find_grid_cells(sample_count: int, coordinates: Floats) -> tuple[Indices, Floats]:
    """Return the index of the sample left of each coordinate, and the fractional offset from it."""
    left = np.minimum(coordinates * (sample_count - 1), sample_count - 2).astype(np.intp)
    return left, coordinates * (sample_count - 1) - left


def compute_normal_quantiles(
    moments: Floats, q: Sequence[float], noise_sds: Floats | None
) -> Floats:
    """Return quantiles with shape (len(q), point_count), adding independent noise if specified."""
    mean, sd = moments
    return np.asarray(
        mean + np.outer(ndtri(q), sd if noise_sds is None else np.hypot(sd, noise_sds))
    )


@dataclass(frozen=True, eq=False)
class SeriesDistribution:
    """The posterior of a series expansion with independent coefficients.

    If `is_sampled`, the coefficients are the discrete transform of n evenly spaced samples, divided
    by √n, and the function interpolates the samples linearly.

    The mean and the sd are exact. Quantiles are exact if the coefficients are normal, and otherwise
    are estimated from stored draws.
    """

    coefficients: CoefficientDistribution
    is_sampled: bool

    def describe_prior(self) -> str:
        """Return a description of the prior, with the coefficient distribution if there is one."""
        description = format_prior(self.coefficients.fixed_prior)
        if len(block_fits := self.coefficients.block_fits) == 1:
            description += f", with {format_prior(block_fits[0].block.law)} coefficients"
        return description

    def get_resolution(self) -> int:
        n = len(self.coefficients.observed)
        return n - 1 if self.is_sampled else min(max(256, 1 << (n - 1).bit_length()), 8192)

    def mean(self, coordinates: Floats) -> Floats:
        return self._evaluate_table(self._build_table(self.coefficients.moments[0]), coordinates)

    def moments(self, coordinates: Floats) -> Floats:
        if self.is_sampled:
            variances, covariances = self._adjacent_covariances
            left, fraction = _find_grid_cells(len(variances), coordinates)
            variance = (1 - fraction) ** 2 * variances[left] + fraction**2 * variances[left + 1]
            variance += 2 * fraction * (1 - fraction) * covariances[left]
            variance *= len(variances)
        else:
            variance = self._transform.sum_abs_terms(self.coefficients.moments[1], coordinates, 2)
        return np.array([self.mean(coordinates), np.sqrt(np.maximum(variance, 0))])

    def quantiles(
        self, coordinates: Floats, q: Sequence[float], noise: Floats | None = None
    ) -> Floats:
        if self.coefficients.is_gaussian:
            return compute_normal_quantiles(self.moments(coordinates), q, noise)
        quantiles = []
        normal_draws = np.random.default_rng(0).standard_normal((len(self._stored_draws), 1))
        for batch in iterate_batches(
            len(coordinates), len(self._stored_draws), 2**20 if self.is_sampled else 2**25
        ):
            paths = self._evaluate_table(self._stored_draws, coordinates[batch])
            if noise is not None:
                paths += noise[batch] * normal_draws
            quantiles.append(compute_quantiles(paths, q))
        return np.hstack(quantiles)

    def sample(self, coordinates: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
        tables = map(self._build_table, self.coefficients.sample_batches(draw_count, rng))
        return _stack_batches(
            (self._evaluate_table(table, coordinates) for table in tables),
            draw_count,
            len(coordinates),
        )

    def compute_critical_value(
        self, grid: Floats, moments: Floats, level: float, rng: np.random.Generator
    ) -> float:
        batches = sample_in_batches(
            partial(self.sample, grid, rng=rng), get_draw_count(level), len(grid)
        )
        return simulate_critical_value(batches, moments, level)

    def undersmooth(self) -> SeriesDistribution:
        return replace(self, coefficients=self.coefficients.undersmooth())

    def derivative(self, order: int, space: object) -> NoReturn:
        raise InputError(NO_DERIVATIVE_MESSAGE)

    @property
    def _transform(self) -> OrthonormalTransform:
        return self.coefficients.fixed_prior.transform

    def _build_table(self, coefficients: Floats) -> Floats:
        """Return the input of `_evaluate_table`: samples if `is_sampled`, else `coefficients`."""
        if not self.is_sampled:
            return coefficients
        return self._transform.inverse(math.sqrt(coefficients.shape[-1]) * coefficients)

    def _evaluate_table(self, table: Floats, coordinates: Floats) -> Floats:
        return (interpolate_samples if self.is_sampled else self._transform.evaluate)(
            table, coordinates
        )

    @cached_property
    def _adjacent_covariances(self) -> tuple[Floats, Floats]:
        """The variances and lag-1 covariances of the samples, divided by the sample count."""
        return self._transform.compute_sample_covariances(self.coefficients.moments[1])

    @cached_property
    def _stored_draws(self) -> Floats:
        """Tables drawn with a fixed seed, with shape (draw_count, coefficient_count)."""
        n = len(self.coefficients.observed)
        draw_count = min(max(MAX_STORED_SIZE // n, MIN_DRAW_COUNT), MAX_DRAW_COUNT)
        batches = self.coefficients.sample_batches(draw_count, np.random.default_rng(0))
        return _stack_batches(map(self._build_table, batches), draw_count, n)


def _stack_batches(batches: Iterator[Floats], row_count: int, column_count: int) -> Floats:
    """Stack `batches` by row, without holding all of them and the result in memory at once."""
    stacked = np.empty((row_count, column_count))
    for row, values in zip(stacked, chain.from_iterable(batches), strict=True):
        row[:] = values
    return stacked
