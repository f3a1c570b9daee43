"""Draws of the coefficients and of the baseline hazards, in the user's units."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from credibly._core import Floats, InputError, Mask, format_list
from credibly._numerics.units import compute_sd
from credibly.inference.latent_gaussian.fit import LatentFit
from credibly.inference.latent_gaussian.laplace import LaplaceApproximation
from credibly.likelihoods.cox import CoxLikelihood, RiskSetMoments
from credibly.models.survival.data import CoxData
from credibly.posterior.distributions.hazard import CovariateProfile, integrate_hazards

BASELINE_TERM = 1  # Its index in the model, after the covariates.


@dataclass(frozen=True, eq=False)
class CoxDistribution:
    """The baseline is `rate` times the likelihood's, and is that of the covariates `origin`."""

    fit: LatentFit
    likelihood: CoxLikelihood
    data: CoxData
    edges: Floats
    rate: float
    origin: Floats

    def __len__(self) -> int:
        return len(self.origin)

    def mean(self) -> Floats:
        return np.asarray(self._predictors[:, : len(self)].mean(axis=0))

    def sd(self) -> Floats:
        return compute_sd(self._predictors[:, : len(self)])

    def quantile(self, q: float) -> Floats:
        return np.asarray(np.quantile(self._predictors[:, : len(self)], q, axis=0))

    def sample(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return self.sample_predictors(draw_count, rng)[:, : len(self)]

    def sample_predictors(self, draw_count: int, rng: np.random.Generator) -> Floats:
        """Draw β, followed by the log baseline hazard in each stratum and cell."""
        return self.fit.compute_predictors(self.fit.trace.select_draws(draw_count, rng))

    def get_profile(self, row: Any) -> CovariateProfile:
        """Return the covariates and stratum of `row`. For `None` the covariates are their means."""
        data = self.data
        covariates = (
            data.covariate_means if row is None else data.encoder.encode(_to_one_row(row))[0]
        )
        return CovariateProfile(covariates - self.origin, self.find_stratum(row))

    def get_mean_profiles(self) -> dict[str, CovariateProfile]:
        return {
            ", ".join(map(str, label)): CovariateProfile(self.data.covariate_means - self.origin, k)
            for k, label in enumerate(self.data.intervals.stratum_labels)
        }

    def find_stratum(self, row: Any) -> int:
        frame = _to_one_row(row)
        columns, labels = self.data.strata_columns, self.data.intervals.stratum_labels
        if missing := [name for name in columns if name not in frame]:
            raise InputError(
                f"row needs a value for {format_list(missing)}, which gives the stratum."
            )
        if (label := tuple(frame[name].iloc[0] for name in columns)) not in labels:
            raise InputError(
                f"{format_list(columns)} must be one of {format_list(labels)}, not {label}."
            )
        return labels.index(label)

    def sample_hazards(
        self, profile: CovariateProfile, draw_count: int | None, rng: np.random.Generator
    ) -> Floats:
        predictors = (
            self._predictors if draw_count is None else self.sample_predictors(draw_count, rng)
        )
        return self._compute_hazards(predictors, profile)

    def sample_undersmoothed_hazards(
        self, profile: CovariateProfile, draw_count: int, rng: np.random.Generator
    ) -> list[Floats]:
        hazards = []
        for fit in self._undersmoothed_fits:
            normals = fit.mode + rng.standard_normal((draw_count, len(fit.mode))) @ fit.factor.T
            hazards.append(
                self._compute_hazards(normals * fit.prior.sds @ fit.prior.design.T, profile)
            )
        return hazards

    def sample_truth(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw one β, and each stratum's cumulative hazard at the edges, for mean covariates."""
        predictors = self.sample_predictors(1, rng)
        covariates = self.data.covariate_means - self.origin
        hazards = [
            self._compute_hazards(predictors, CovariateProfile(covariates, stratum))
            for stratum in range(self.likelihood.baseline_shape[0])
        ]
        return predictors[0, : len(self)], integrate_hazards(np.vstack(hazards), self.edges)

    def compute_information(self) -> Floats:
        return np.asarray(self._moments.information / self.data.intervals.weights.sum())

    def compute_risk_set_means(self, stratum: int) -> Floats:
        """Return the risk-weighted mean covariates in each cell; NaN for an empty risk set."""
        zeroth, first, _ = self._moments
        means = first / np.where(zeroth > 0, zeroth, np.nan)[:, None] + self.origin
        return np.asarray(means.reshape(*self.likelihood.baseline_shape, len(self))[stratum])

    def find_unbounded(self) -> Mask:
        """Return whether the likelihood is nondecreasing six sds beyond each posterior mean."""
        center = self._predictors.mean(axis=0)
        covariance = (self._predictors - center).T @ (self._predictors - center)[:, : len(self)]
        # The other coefficients and the baseline follow their regression on this one.
        slopes = (covariance / covariance.diagonal()).T
        steps = slopes * np.copysign(6 * self.sd(), self.mean())[:, None]
        with np.errstate(all="ignore"):
            values, _ = self.likelihood.evaluate(center + np.vstack([0 * center, steps]))
        return np.asarray(values[1:] > values[0] - 1)

    @cached_property
    def _predictors(self) -> Floats:
        return self.fit.compute_predictors(self.fit.trace.flat_draws)

    @cached_property
    def _moments(self) -> RiskSetMoments:
        return self.likelihood.compute_moments(self._predictors.mean(axis=0))

    @cached_property
    def _undersmoothed_fits(self) -> list[LaplaceApproximation]:
        if self.fit.mode.approximation.prior.transform:
            return []
        # Survival is an integral, so roughness widens it little. Allow for a hazard with kinks.
        stratum_count, event_count = (
            self.likelihood.baseline_shape[0],
            self.data.intervals.event_count,
        )
        size = len(self.fit.mode.get_smooth(BASELINE_TERM).expansion.penalized_sds)
        dof = min(stratum_count * (event_count / stratum_count) ** (1 / 3), size / 2)
        fits = self.fit.fit_undersmoothed(BASELINE_TERM, event_count, lambda _: dof)
        return [fit.approximation for fit in fits]

    def _compute_hazards(self, predictors: Floats, profile: CovariateProfile) -> Floats:
        cell_count = len(self.edges) - 1
        baseline = predictors[:, len(self) + profile.stratum * cell_count :][:, :cell_count]
        log_hazards = baseline + (predictors[:, : len(self)] @ profile.covariates)[:, None]
        return np.asarray(self.rate * np.exp(np.clip(log_hazards, -300, 300)))


def _to_one_row(row: Any) -> pd.DataFrame:
    row = {} if row is None else row
    if isinstance(row, Mapping | pd.Series):
        row = pd.DataFrame([dict(row)], index=[0])
    if not isinstance(row, pd.DataFrame) or len(row) != 1:
        raise InputError("row must map each column to one value, as in {'age': 60, 'sex': 1}.")
    return row
