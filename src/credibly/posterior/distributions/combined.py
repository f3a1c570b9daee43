"""A function that is an arithmetic expression of posteriors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from credibly._core import Floats, InputError
from credibly._numerics.units import TINY
from credibly.inference.bands import QuantileBand, stack_limits
from credibly.inference.mcmc.trace import select_rows
from credibly.posterior.arithmetic import Operation, require_defined
from credibly.posterior.distributions.sampled import SampledFunction
from credibly.posterior.scalar import ScalarPosterior
from credibly.spaces import Domain, Interval
from credibly.spaces.domain import QuadratureRule
from credibly.spaces.interval import Line

MAX_NODE_COUNT = 2048


@dataclass(frozen=True, eq=False)
class CombinedFunction(SampledFunction):
    """A draw's only parameter is its index. Each operand is drawn with the seed of its fit.

    For a band at `band_level`, each function's draws are stretched until their
    own simultaneous band is that function's `band`. So the result inherits its undersmoothing.
    """

    operation: Operation
    domain: Domain
    rule: QuadratureRule
    band_level: float | None = None

    @classmethod
    def from_operation(cls, operation: Operation) -> Self:
        """Return the function on the part of the domain that all operands share."""
        first, *others = functions = _list_functions(operation)
        if all(_is_same_domain(first.domain, other.domain) for other in others):
            rules = (function.distribution.rule for function in functions)
            return cls(operation, first.domain, max(rules, key=lambda rule: len(rule.weights)))
        grids = [function.grid for function in functions]
        is_ordered = all(function.domain.is_ordered for function in functions)
        if not is_ordered or len({grid.dtype.kind == "M" for grid in grids}) > 1:
            raise InputError(
                f"The functions are on different domains, {first.domain} and {others[-1].domain}. "
                "Fit them with the same space."
            )
        low, high = max(grid[0] for grid in grids), min(grid[-1] for grid in grids)
        if not low < high:
            raise InputError("The functions have no range of x in common. Fit with one space.")
        domain = Interval(low, high)
        points = np.unique(np.clip(np.concatenate(grids), low, high))
        points = np.union1d(points[:: len(points) // MAX_NODE_COUNT + 1], [high])
        return cls(
            operation, domain, domain.build_trapezoid_rule(domain.to_coordinates(points, ""))
        )

    def sample_parameters(self, draw_count: int | None, rng: np.random.Generator) -> Floats:
        count = ScalarPosterior.DEFAULT_DRAW_COUNT
        rows = np.arange(count) if draw_count is None else select_rows(count, 1, draw_count, rng)
        return rows[:, None].astype(np.float64)

    def evaluate(self, parameters: Floats, coordinates: Floats) -> Floats:
        points = self.domain.from_coordinates(coordinates)
        values = self.operation.evaluate(lambda operand: self._sample_operand(operand, points))
        return require_defined(values[parameters[:, 0].astype(np.intp)], "The function")

    def build_band(self, level: float, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        functions = self, replace(self, band_level=level)
        bands = [
            QuantileBand.from_draws(f.summarize, self.rule.coordinates, level) for f in functions
        ]
        return partial(stack_limits, bands, np.asarray)

    def _sample_operand(self, operand: Any, points: Any) -> Floats:
        count = ScalarPosterior.DEFAULT_DRAW_COUNT
        if isinstance(operand, ScalarPosterior):
            return operand.get_operand_draws(count, self.operation)[:, None]
        draws: Floats = operand.sample(points, draws=count, rng=operand.info.seed)
        if self.band_level is None:
            return draws
        multiple = self._band_multiples[id(operand)]
        own_low, own_high = QuantileBand(partial(_summarize_draws, draws), multiple).evaluate(
            points
        )
        low, high = operand.band(points, level=self.band_level)
        return np.asarray(low + (draws - own_low) / (own_high - own_low + TINY) * (high - low))

    @cached_property
    def _band_multiples(self) -> dict[int, float]:
        """The multiple in the band of each function's draws, without undersmoothing."""
        return {
            id(function): QuantileBand.from_draws(
                partial(_summarize_draws, function.sample(rng=function.info.seed)),
                function.grid,
                self.band_level or 0,
            ).multiple
            for function in _list_functions(self.operation)
        }


def _summarize_draws(draws: Floats, _: Floats, statistic: Callable[[Floats], Floats]) -> Floats:
    return statistic(draws)


def _list_functions(operation: Operation) -> list[Any]:
    return [p for p in operation.iterate_posteriors() if not isinstance(p, ScalarPosterior)]


def _is_same_domain(first: Domain, second: Domain) -> bool:
    """A `Line` may be unbounded, so functions on one are combined where both have a grid."""
    return first == second and (isinstance(first, Interval) or not isinstance(first, Line))
