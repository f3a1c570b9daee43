"""The posterior of a function whose coefficients were observed, and its credible sets."""

from dataclasses import dataclass

import numpy as np

from credibly._core import Floats, Seed, check_draw_count
from credibly.posterior.credible_sets import (
    Center,
    Ellipsoid,
    HolderRadius,
    MultiscaleSet,
    ObservedCoefficients,
)
from credibly.posterior.process import ProcessPosterior
from credibly.spaces.norms import get_multiscale_weights, get_weak_weights


@dataclass(frozen=True, eq=False, repr=False)
class SequencePosterior(ProcessPosterior):
    """The posterior of a function in the white noise model, with credible sets of coefficients."""

    observed_coefficients: ObservedCoefficients

    def coefficients(self) -> Floats:
        """Compute the posterior mean of each observed coefficient.

        Returns
        -------
        ndarray of shape (coefficient_count,)
        """
        return self.observed_coefficients.mean().copy()

    def sample_coefficients(self, *, draws: int = 1000, rng: Seed = None) -> Floats:
        """Draw the observed coefficients, independently.

        Returns
        -------
        ndarray of shape (draws, coefficient_count)
        """
        draws = check_draw_count(draws, len(self.observed_coefficients.get_observed()))
        rng = np.random.default_rng(rng)
        return rng.permutation(
            np.vstack(list(self.observed_coefficients.sample_batches(draws, rng)))
        )

    def ellipsoid(
        self,
        *,
        level: float = 0.95,
        centre: Center = "data",
        delta: float = 1.0,
        holder_radius: HolderRadius = None,
        smoothness: float | None = None,
    ) -> Ellipsoid:
        """Compute a ball in the weak norm √(Σₖ 2⁻ˡ max(l, 1)^(−2 delta) fₖ²).

        The other parameters are those of `multiscale_set`.

        Returns
        -------
        Ellipsoid
        """
        weights = get_weak_weights(len(self.observed_coefficients.get_observed()), delta)
        return Ellipsoid.from_level(
            level,
            self.observed_coefficients,
            weights,
            self._get_rng(),
            centre,
            holder_radius,
            smoothness,
        )

    def multiscale_set(
        self,
        *,
        level: float = 0.95,
        centre: Center = "data",
        holder_radius: HolderRadius = None,
        smoothness: float | None = None,
    ) -> MultiscaleSet:
        """Compute a ball in the multiscale norm maxₖ |fₖ| / wₗ. A Hölder ball narrows its `band`.

        Parameters
        ----------
        level
            The posterior probability of the set.
        centre
            `"data"` or `"mean"`.
        holder_radius
            With a radius M, the set is intersected with |fₖ| ≤ M 2^(−l (½ + smoothness)), and
            widened to keep its level. `"posterior"` is the quantile 1 − (1 − level) / 10 of the
            Hölder norm.
        smoothness
            Of the Hölder ball. The default is the prior's.

        Returns
        -------
        MultiscaleSet
        """
        weights = 1 / get_multiscale_weights(len(self.observed_coefficients.get_observed()))
        return MultiscaleSet.from_level(
            level,
            self.observed_coefficients,
            weights,
            self._get_rng(),
            centre,
            holder_radius,
            smoothness,
        )
