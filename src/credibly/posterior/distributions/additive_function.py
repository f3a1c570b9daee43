"""Functions of an additive model: one smooth term, the mean along a column, and derivatives."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from credibly._core import Floats
from credibly.design.additive.covariates import Frame
from credibly.inference.bands import Link, QuantileBand, compute_band, stack_limits
from credibly.inference.mcmc.trace import select_rows
from credibly.likelihoods.families import IDENTITY
from credibly.posterior.distributions.additive import AdditiveDistribution, AdditiveDraws
from credibly.posterior.distributions.sampled import SampledFunction
from credibly.spaces.bases.basis import iterate_batches
from credibly.spaces.domain import Domain, QuadratureRule

FEATURE_TAIL_FRACTION = 0.05  # Of 1 − level, for each pointwise tail that a band may exclude.
REFINEMENT_FACTOR = 16
DIFFERENCE_STEP = 1e-3  # In the coordinate of the domain.


class DrawEvaluator(Protocol):
    def evaluate(self, points: NDArray[Any], draws: AdditiveDraws) -> Floats:
        """Return each draw (rows) at each point (columns), on a scale where it is nearly normal."""

    def invert_link(self, values: Floats) -> Floats:
        """Convert the result of `evaluate` to the function's own scale and units."""


class TermEvaluator(NamedTuple):
    model: AdditiveDistribution
    smooth_index: int

    def evaluate(self, points: NDArray[Any], draws: AdditiveDraws) -> Floats:
        smooth = self.model.predictor.smooths[self.smooth_index]
        coefficients = draws.coefficients[:, self.model.predictor.columns[1 + self.smooth_index]]
        coordinates = smooth.geometry.to_coordinates(points)
        # Transposed, so that the draws at each point are contiguous for sorting.
        values = smooth.evaluate(coordinates) @ coefficients.T
        if atoms := draws.atoms.get(self.smooth_index):
            values += atoms.evaluate(smooth.geometry, coordinates)
        return values.T

    def invert_link(self, values: Floats) -> Floats:
        return self.model.link_unit * values


class EffectEvaluator(NamedTuple):
    """The mean response as `columns` vary, with the other columns as in the one row of `row`."""

    model: AdditiveDistribution
    columns: Sequence[Hashable]
    row: Frame

    def build_frame(self, points: NDArray[Any]) -> Frame:
        frame = self.row.take(np.zeros(len(points), np.intp)).reset_index(drop=True)
        values = points.reshape(len(points), len(self.columns)).T
        for name, column in zip(self.columns, values, strict=True):
            frame[name] = column
        return frame

    def evaluate(self, points: NDArray[Any], draws: AdditiveDraws) -> Floats:
        return self.model.evaluate_population(self.build_frame(points), draws)

    def invert_link(self, values: Floats) -> Floats:
        return self.model.to_response(values)


class DerivativeEvaluator(NamedTuple):
    """Central differences, which are accurate because the basis functions are smooth."""

    source: DrawEvaluator
    domain: Domain
    order: int
    unit: float  # It keeps squares finite.

    def evaluate(self, points: NDArray[Any], draws: AdditiveDraws) -> Floats:
        coordinates = self.domain.to_coordinates(points, "at")
        steps = DIFFERENCE_STEP / self.domain.get_chain_rule_factors(coordinates, 1)[1]
        is_temporal = points.dtype.kind == "M"
        shifts = pd.to_timedelta(steps, unit="D").as_unit("us").to_numpy() if is_temporal else steps
        total = sum(
            (-1) ** k
            * math.comb(self.order, k)
            * self.source.invert_link(
                self.source.evaluate(points + (self.order - 2 * k) * shifts, draws)
            )
            for k in range(self.order + 1)
        )
        return np.asarray(total / self.unit / (2 * steps) ** self.order)

    def invert_link(self, values: Floats) -> Floats:
        return self.unit * values


@dataclass(frozen=True, eq=False)
class AdditiveFunction(SampledFunction):
    """A draw's only parameter is its index among those of `model`."""

    model: AdditiveDistribution
    evaluator: DrawEvaluator
    domain: Domain
    rule: QuadratureRule
    has_features: bool = False
    _cache: dict[bool, tuple[Floats, Floats]] = field(default_factory=dict, init=False)

    def sample_parameters(self, draw_count: int | None, rng: np.random.Generator) -> Floats:
        count = len(self.model.draws.coefficients)
        rows = np.arange(count) if draw_count is None else select_rows(count, 1, draw_count, rng)
        return rows[:, None].astype(np.float64)

    def evaluate(self, parameters: Floats, coordinates: Floats) -> Floats:
        values = self.evaluate_link(coordinates, undersmoothed=False)
        if parameters is not self.stored_parameters:
            values = values[parameters[:, 0].astype(np.intp)]
        return self.evaluator.invert_link(values)

    def mean(self, coordinates: Floats) -> Floats:
        if self.model.family.link != IDENTITY:
            return super().mean(coordinates)
        draw, points = self.model.draws.average(), self.domain.from_coordinates(coordinates)
        batches = iterate_batches(len(points), self.model.predictor.dense_size)
        means = [self.evaluator.evaluate(points[batch], draw)[0] for batch in batches]
        return self.evaluator.invert_link(np.concatenate(means))

    def summarize(
        self,
        coordinates: Floats,
        statistic: Callable[[Floats], Floats],
        parameters: Floats | None = None,
    ) -> Floats:
        summarize = partial(super().summarize, statistic=statistic, parameters=parameters)
        return (
            self._interpolate(summarize, coordinates)
            if parameters is None
            else summarize(coordinates)
        )

    def _interpolate(self, function: Callable[[Floats], Floats], coordinates: Floats) -> Floats:
        """Evaluate a summary of a curve at very many points, from a subset of them.

        The subset has the points on both sides of every node of a finer grid, so it keeps a jump.
        """
        grid = self.rule.coordinates
        if not self.domain.is_ordered or len(coordinates) <= 4 * REFINEMENT_FACTOR * len(grid):
            return function(coordinates)
        points, ranks = np.sort(coordinates), np.arange(REFINEMENT_FACTOR * len(grid))
        indices = points.searchsorted(
            np.interp(ranks / REFINEMENT_FACTOR, ranks[: len(grid)], grid)
        )
        nodes = points[np.unique(np.clip([indices - 1, indices], 0, len(points) - 1))]
        values = function(nodes)
        rows = [np.interp(coordinates, nodes, row) for row in np.atleast_2d(values)]
        return np.reshape(rows, (*values.shape[:-1], -1))

    def evaluate_link(self, coordinates: Floats, *, undersmoothed: bool) -> Floats:
        """Return all draws. The last result is cached, since a summary needs it several times."""
        if (cached := self._cache.get(undersmoothed)) and np.array_equal(cached[0], coordinates):
            return cached[1]
        draws = self.model.undersmoothed if undersmoothed else self.model.draws
        values = self.evaluator.evaluate(self.domain.from_coordinates(coordinates), draws)
        self._cache[undersmoothed] = coordinates.copy(), values
        return values

    def build_band(self, level: float, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        sources = [DrawnBandSource(self, undersmoothed) for undersmoothed in (False, True)]
        grid, invert_link = self.rule.coordinates, self.evaluator.invert_link
        bands: list[Callable[[Floats], Floats]] = []
        if self.has_features:
            # Where a jump's position is in doubt the draws are bimodal, and both levels must count.
            tail, level = (1 - level) * FEATURE_TAIL_FRACTION, (1 + level) / 2
            bands, sources = [partial(self.quantiles, q=[tail, 1 - tail])], sources[1:]
        if self.model.is_normal:
            bands.append(compute_band(sources, Link(invert_link), grid, level, rng).evaluate)
        else:
            skewed = [QuantileBand.from_draws(source.summarize, grid, level) for source in sources]
            bands.append(partial(stack_limits, skewed, invert_link))
        return partial(self._interpolate, partial(_stack_bands, bands))

    def differentiate(self, order: int) -> AdditiveFunction:
        source = self.evaluator
        if isinstance(source, DerivativeEvaluator):
            order += source.order
            source = source.source
        self.domain.get_chain_rule_factors(np.zeros(0), order)  # It raises if there is none.
        return replace(
            self, evaluator=DerivativeEvaluator(source, self.domain, order, self.model.scale.unit)
        )


def _stack_bands(bands: Sequence[Callable[[Floats], Floats]], coordinates: Floats) -> Floats:
    return np.vstack([band(coordinates) for band in bands])


class DrawnBandSource(NamedTuple):
    function: AdditiveFunction
    undersmoothed: bool

    def summarize(self, coordinates: Floats, statistic: Callable[[Floats], Floats]) -> Floats:
        """Both sources use equally many draws, since the undersmoothed one is usually wider."""
        function, model = self.function, self.function.model
        count = len(model.undersmoothed.coefficients)
        batches = iterate_batches(len(coordinates), len(model.draws.coefficients))
        values = (
            function.evaluate_link(coordinates[rows], undersmoothed=self.undersmoothed)[:count]
            for rows in batches
        )
        return np.hstack([statistic(batch) for batch in values])

    def moments(self, coordinates: Floats) -> Floats:
        return self.summarize(coordinates, lambda draws: np.array([draws.mean(0), draws.std(0)]))

    def iterate_draws(
        self, grid: Floats, draw_count: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        yield self.summarize(grid, np.asarray)


class AdditiveNoise(NamedTuple):
    """The noise about a curve that an additive model fitted."""

    effect: EffectEvaluator
    domain: Domain
    correlation: float
    outliers: NDArray[np.intp]

    def compute_sds(self, coordinates: Floats) -> Floats:
        return self.effect.model.compute_noise_sds(self._build_frame(coordinates))

    def compute_prediction_quantiles(
        self, coordinates: Floats, q: Sequence[float], sds: Floats | None, rng: np.random.Generator
    ) -> Floats:
        frame = self._build_frame(coordinates)
        return self.effect.model.compute_prediction_quantiles(frame, q, rng, noise_sds=sds)

    def _build_frame(self, coordinates: Floats) -> Frame:
        return self.effect.build_frame(self.domain.from_coordinates(coordinates))
