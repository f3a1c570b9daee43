"""The posterior of the noisy values, mapped back to the rows and units of the input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from credibly._core import Floats, InputError
from credibly.inference.normal_means.default_posterior import EmpiricalBayesPosterior
from credibly.inference.normal_means.spike_and_slab import SpikeAndSlabPosterior
from credibly.models.means.data import MeansData
from credibly.posterior.means import Estimates
from credibly.priors.sizes import SizePrior, log_choose, log_sum_exp

type MeansEngine = SpikeAndSlabPosterior | EmpiricalBayesPosterior


@dataclass(frozen=True)
class ConditionalSizePrior(SizePrior):
    """The prior on the size among the noisy values, given the values that are known exactly."""

    prior: SizePrior
    known_count: int
    nonzero_count: int  # Among the known values.

    @property
    def estimates_weight(self) -> bool:
        return self.prior.estimates_weight

    def with_weight(self, weight: float) -> Self:
        # A known zero is impossible under a weight of exactly 1.
        max_weight = 1 - 1e-15 if self.known_count else 1.0
        return replace(self, prior=self.prior.with_weight(min(weight, max_weight)))

    def log_weights(self, n: int) -> Floats:
        min_size, max_size = self.nonzero_count, self.nonzero_count + n
        log_weights = self.prior.log_weights(n + self.known_count)[min_size : max_size + 1]
        if not self.known_count:
            return log_weights
        if not np.isfinite(log_weights).any():
            raise InputError(
                "size_prior forbids every size that is compatible with the values with se = 0 "
                f"({min_size} to {max_size}). Allow one of those sizes."
            )
        return log_weights - log_sum_exp(log_weights + log_choose(n))


@dataclass(frozen=True, eq=False)
class MeansDistribution:
    """The posterior of θ: a point mass at each known value, and NaN at each missing one.

    If the center is estimated, the spike has the normal distribution of that estimate.
    """

    data: MeansData
    engine: MeansEngine | None  # None if no value is noisy.

    def __len__(self) -> int:
        return len(self.data.x)

    def get_estimates(self) -> Estimates:
        data = self.data
        scores = self._merge_rows(lambda _: data.observations.normal_scores, lambda x: x * np.nan)
        return Estimates(data.x, scores, data.common_se if data.is_se_estimated else None)

    def mean(self) -> Floats:
        return self._merge_values(lambda engine: engine.mean())

    def sd(self) -> Floats:
        def compute_sds(engine: MeansEngine) -> Floats:
            sds = engine.sd() * self.data.observations.se
            if center_sd := self.data.center.sd:
                return np.hypot(sds, center_sd * np.sqrt(engine.compute_spike_probabilities()))
            return sds

        return self._merge_rows(compute_sds, np.zeros_like)

    def quantile(self, q: float) -> Floats:
        center_sd, se = self.data.center.sd, self.data.observations.se
        return self._merge_values(
            lambda engine: (
                engine.compute_blurred_quantile(q, center_sd, se)
                if center_sd
                else engine.quantile(q)
            )
        )

    def compute_tail(self, bound: float) -> Floats:
        center, center_sd = self.data.center
        bound -= center
        spike_tail = float(ndtr(-bound / center_sd) if center_sd else bound < 0)
        return self._merge_rows(
            lambda engine: (
                engine.compute_slab_tail(bound, self.data.observations.se)
                + spike_tail * engine.compute_spike_probabilities()
            ),
            lambda x: (x > bound).astype(np.float64),
        )

    def inclusion(self) -> Floats:
        return self._merge_rows(lambda engine: engine.inclusion(), lambda x: 1.0 * (x != 0))

    def compute_null_probabilities(self) -> Floats:
        return self._merge_rows(
            lambda engine: engine.compute_null_probabilities(), lambda x: 1.0 * (x == 0)
        )

    def lfsr(self) -> Floats:
        return self._merge_rows(lambda engine: engine.lfsr(), lambda x: 1.0 * (x == 0))

    def sample(self, draw_count: int, rng: np.random.Generator) -> Floats:
        def sample_noisy_values(engine: MeansEngine) -> Floats:
            values = engine.sample(draw_count, rng)
            if sd := self.data.center.sd:
                values += (
                    (values == 0) * rng.normal(0, sd, (draw_count, 1)) / self.data.observations.se
                )
            return values

        return self._merge_values(sample_noisy_values, draw_count)

    def size(self) -> Floats:
        known_values = self.data.known_values
        return np.pad(
            self.engine.size() if self.engine else np.ones(1),
            (np.count_nonzero(known_values), np.count_nonzero(known_values == 0)),
        )

    def log_evidence(self) -> float:
        if not self.engine:
            return 0.0
        observations = self.data.observations
        return self.engine.log_evidence() - len(observations.z) * float(
            np.log(observations.se).mean()
        )

    def _merge_values(self, query: Callable[[MeansEngine], Floats], *leading_shape: int) -> Floats:
        """Return `query`, which is of (θ − center) / se, as values of θ for all rows."""
        data = self.data

        def query_noisy(engine: MeansEngine) -> Floats:
            values = query(engine)
            values *= data.observations.se
            values += data.center.value
            return values

        return self._merge_rows(query_noisy, lambda _: data.x, *leading_shape)

    def _merge_rows(
        self,
        query_noisy: Callable[[MeansEngine], Floats],
        query_known: Callable[[Floats], Floats],
        *leading_shape: int,
    ) -> Floats:
        """Return the results for the noisy and known values, with shape (*leading_shape, n).

        `query_known` is passed the deviations from the center.
        """
        if self.engine and self.data.is_noisy.all():
            return query_noisy(self.engine)
        x = self.data.x
        values = np.full(
            (*leading_shape, len(x)),
            np.where(np.isnan(x), np.nan, query_known(x - self.data.center.value)),
        )
        if self.engine:
            values[..., self.data.is_noisy] = query_noisy(self.engine)
        return values
