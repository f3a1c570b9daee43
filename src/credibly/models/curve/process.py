"""The adapter from a conjugate process mixture to the `Process` protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from credibly._core import Floats, InputError
from credibly.inference.bands import get_draw_count, sample_in_batches, simulate_critical_value
from credibly.inference.conjugate.mixture import ProcessMixture
from credibly.priors.base import compute_undersmoothing_factor
from credibly.spaces import Domain


@dataclass(frozen=True, eq=False)
class CurveProcess:
    """The posterior of f, or of a derivative, under a Gaussian prior.

    Attributes
    ----------
    mixture
        The posterior, as a mixture over the hyperparameters.
    sample_size
        The row count or, in the white noise model, the precision n.
    min_band_scale
        A lower bound on the scale of the undersmoothed prior that bands use.
    condition_on_derivative
        Maps an order to the mixture over the priors that have a derivative of that order, or to
        None if none has.
    tail_rows
        The coordinates and the scores of the rows with extreme residuals. The undersmoothed sd
        includes their influence, as a sandwich variance does.
    """

    mixture: ProcessMixture
    sample_size: float
    min_band_scale: float
    condition_on_derivative: Callable[[int], ProcessMixture | None]
    tail_rows: tuple[Floats, Floats] | None = None
    is_undersmoothed: bool = False

    def get_resolution(self) -> int:
        """Return a grid size from 256 to 8192, with 2.5 points per undersmoothed effective dof."""
        effective_dof = max(
            group.model.compute_effective_dof(float(np.median(group.ratios)))
            for group in self.undersmooth().mixture.groups
            if group.weights.sum() > 0.02 / len(self.mixture.groups)
        )
        return min(max(256, 1 << int(2.5 * effective_dof).bit_length()), 8192)

    def mean(self, coordinates: Floats) -> Floats:
        return self.mixture.mean(coordinates)

    def moments(self, coordinates: Floats) -> Floats:
        mean, sd = self.mixture.moments(coordinates)
        if self.tail_rows and self.is_undersmoothed:
            sd = np.sqrt(
                sd**2 + self.mixture.compute_influence_variances(coordinates, *self.tail_rows)
            )
        return np.array([mean, sd])

    def quantiles(
        self, coordinates: Floats, q: Sequence[float], noise: Floats | None = None
    ) -> Floats:
        return self.mixture.quantiles(coordinates, q, noise)

    def sample(self, coordinates: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
        return self.mixture.sample(coordinates, draw_count, rng)

    def compute_critical_value(
        self, grid: Floats, moments: Floats, level: float, rng: np.random.Generator
    ) -> float:
        sample = partial(self.mixture.sample, grid, rng=rng, white_remainder=True)
        batches = sample_in_batches(sample, get_draw_count(level), len(grid))
        moments = self.mixture.moments(grid) if self.tail_rows else moments
        return simulate_critical_value(batches, moments, level)

    def undersmooth(self) -> CurveProcess:
        """Return the posterior under the inflated prior variances that bands use."""
        variance_ratios = [
            np.maximum(
                group.ratios * compute_undersmoothing_factor(self.sample_size, group.regularity),
                self.min_band_scale**2 / group.noise_variances,
            )
            for group in self.mixture.groups
        ]
        return replace(
            self, mixture=self.mixture.with_ratios(variance_ratios), is_undersmoothed=True
        )

    def derivative(self, order: int, domain: Domain) -> CurveProcess:
        """Return the posterior of the derivative of `order`, conditional on its existence."""
        order += self.mixture.order
        if (mixture := self.condition_on_derivative(order)) is None:
            raise InputError(
                f"The prior's sample paths have no derivative of order {order}. Refit with a prior "
                f"whose smoothness is above {order}."
            )
        return replace(self, mixture=replace(mixture, offset=0.0, order=order, domain=domain))
