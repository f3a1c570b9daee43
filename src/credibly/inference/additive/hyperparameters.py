"""The posterior of the hyperparameters of all terms, with the coefficients integrated out."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from credibly._core import Floats
from credibly.design.additive.priors import Hyperprior
from credibly.inference.additive.system import (
    AdditiveDesign,
    ConditionalPosterior,
    NormalSystem,
    get_outer_band,
    sum_band_products,
)

DISPERSION_HYPERPRIOR = Hyperprior(-1.0, 5.0, 0.0)  # Of its log, for a response of unit variance.
MIN_RELATIVE_RESIDUAL = 1e-11  # Sums of squares cancel, so smaller noise cannot be seen.
DERIVATIVE_STEP, CURVATURE_STEP = 1e-6, 0.02
MAX_STEP = 1.5  # Of any hyperparameter, in one iteration.
MAX_ITERATIONS = 200
TOLERANCE = 0.02  # In log probability.
MIN_DRAW_COUNT, MAX_DRAW_COUNT = 32, 128
DRAW_BUDGET = 3e7  # Floating-point operations for the factorizations of all draws.


class Evaluation(NamedTuple):
    values: Floats
    log_posterior: float
    conditional: ConditionalPosterior
    residual_ss: float  # Penalized, and divided by the dispersion.


@dataclass(frozen=True, eq=False)
class HyperparameterPosterior:
    """A function of a vector that joins the hyperparameters of the terms and any log dispersion.

    Attributes
    ----------
    total_ss
        Minus twice the log likelihood at zero coefficients and unit dispersion.
    noise_variance
        That of a typical row, at unit dispersion.
    dispersion_dof
        The number of rows, if the dispersion is a hyperparameter, and else 0.
    """

    design: AdditiveDesign
    system: NormalSystem
    total_ss: float
    noise_variance: float
    dispersion_dof: int = 0

    @cached_property
    def hyperpriors(self) -> Floats:
        """The rows are the prior means, the prior sds and the starting values."""
        rows = [hyperprior for prior in self.design.priors for hyperprior in prior.hyperpriors]
        if self.dispersion_dof:
            rows.append(DISPERSION_HYPERPRIOR)
        return np.reshape(rows, (-1, 3)).T

    @cached_property
    def slices(self) -> list[slice]:
        """The position of each term's hyperparameters."""
        counts = (len(prior.hyperpriors) for prior in self.design.priors)
        ends = itertools.accumulate(counts, initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def get_dispersion(self, values: Floats) -> float:
        return math.exp(values[-1]) if self.dispersion_dof else 1.0

    def evaluate(self, values: Floats) -> Evaluation:
        dispersion = self.get_dispersion(values)
        precisions = [
            prior.compute_precision(values[entries], dispersion * self.noise_variance)
            for prior, entries in zip(self.design.priors, self.slices, strict=True)
        ]
        conditional = ConditionalPosterior(self.design, self.system, precisions, dispersion)
        floor = MIN_RELATIVE_RESIDUAL * self.dispersion_dof
        explained_ss = float(conditional.whitened_mean @ conditional.whitened_mean)
        residual_ss = (self.total_ss + floor) / dispersion - explained_ss
        deviations = (values - self.hyperpriors[0]) / self.hyperpriors[1]
        deviance = residual_ss + self.dispersion_dof * math.log(dispersion)
        deviance += conditional.log_determinant - sum(p.log_determinant for p in precisions)
        log_posterior = -(deviance + float(deviations @ deviations)) / 2
        return Evaluation(values, log_posterior, conditional, residual_ss)

    def compute_gradient(self, point: Evaluation) -> Floats:
        """Differentiate the expected log joint density, which has the same gradient."""
        values, _, conditional, residual_ss = point
        gradient: Floats = (self.hyperpriors[0] - values) / self.hyperpriors[1] ** 2
        noise_variance = self.get_dispersion(values) * self.noise_variance
        dispersion_score = residual_ss + self.design.size - self.dispersion_dof
        for prior, entries, columns, precision, covariance in zip(
            self.design.priors,
            self.slices,
            self.design.columns,
            conditional.precisions,
            conditional.covariance_bands,
            strict=True,
        ):
            moments = covariance + get_outer_band(conditional.mean[columns], len(covariance))
            steps = DERIVATIVE_STEP * np.eye(entries.stop - entries.start)
            shifted = [prior.compute_precision(v, noise_variance) for v in values[entries] + steps]
            if self.dispersion_dof:
                larger_variance = noise_variance * math.exp(DERIVATIVE_STEP)
                shifted.append(prior.compute_precision(values[entries], larger_variance))
            slopes = [
                log_determinant
                - precision.log_determinant
                - sum_band_products(band - precision.band, moments)
                for band, log_determinant in shifted
            ]
            gradient[entries] += np.divide(slopes[: len(steps)], 2 * DERIVATIVE_STEP)
            dispersion_score += sum(slopes[len(steps) :]) / DERIVATIVE_STEP
            dispersion_score -= sum_band_products(precision.band, moments)
        if self.dispersion_dof:
            gradient[-1] += dispersion_score / 2
        return gradient

    def compute_curvature(self, point: Evaluation) -> Floats:
        """Return minus the Hessian, made at least as large as half the prior's precision."""
        sds = self.hyperpriors[1]
        gradient = self.compute_gradient(point)
        differences = [
            gradient - self.compute_gradient(self.evaluate(values))
            for values in point.values + CURVATURE_STEP * np.eye(len(sds))
        ]
        matrix = np.reshape(differences, (len(sds),) * 2) * np.outer(sds, sds) / CURVATURE_STEP
        eigenvalues, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        vectors /= sds[:, None]
        return np.asarray(vectors * np.maximum(np.abs(eigenvalues), 0.5) @ vectors.T)

    def find_mode(self, start: Floats, curvature: Floats | None) -> tuple[Evaluation, Floats]:
        """Ascend by BFGS with bounded steps, and return the mode and the updated `curvature`."""
        point = self.evaluate(start)
        if self.dispersion_dof and curvature is None:
            log_ratio = math.log(max(point.residual_ss / self.dispersion_dof, 1e-12))
            point = self.evaluate(np.append(start[:-1], start[-1] + log_ratio))
        curvature = self.compute_curvature(point) if curvature is None else curvature
        gradient = self.compute_gradient(point)
        for _ in range(MAX_ITERATIONS):
            step = np.linalg.solve(curvature, gradient)
            if step @ gradient < 2 * TOLERANCE:
                break
            step /= max(np.abs(step).max() / MAX_STEP, 1)
            if not (better := self._search_line(point, step)):
                break
            step, point = better.values - point.values, better
            change = gradient - (gradient := self.compute_gradient(point))
            # Powell's damping keeps the curvature positive definite.
            expected = curvature @ step
            if (ratio := (step @ change) / (step @ expected)) < 0.2:
                change = expected + 0.8 / (1 - ratio) * (change - expected)
            curvature = curvature + np.outer(change, change) / (step @ change)
            curvature -= np.outer(expected, expected) / (step @ expected)
        return point, curvature

    def _search_line(self, point: Evaluation, step: Floats) -> Evaluation | None:
        for length in 0.3 ** np.arange(8):
            if (trial := self._try_evaluate(point.values + length * step)) and (
                trial.log_posterior > point.log_posterior
            ):
                return trial
        return None

    def _try_evaluate(self, values: Floats) -> Evaluation | None:
        """Return `None` at extreme `values`, where rounding error makes the precision singular."""
        with suppress(np.linalg.LinAlgError):
            return self.evaluate(values)
        return None

    def sample(
        self, mode: Evaluation, rng: np.random.Generator
    ) -> tuple[Sequence[Evaluation], Floats]:
        """Return antithetic draws from the Laplace approximation, and their importance weights."""
        if not len(mode.values):
            return [mode], np.ones(1)
        banded_size, size = self.system.cross.shape
        cost = size**2 * (size / 3 + banded_size)
        pair_count = int(np.clip(DRAW_BUDGET / cost, MIN_DRAW_COUNT, MAX_DRAW_COUNT)) // 2
        normals = rng.standard_normal((pair_count, len(mode.values)))
        normals = np.vstack([normals, -normals]) / np.sqrt((normals**2).mean(axis=0))
        factor = np.linalg.cholesky(self.compute_curvature(mode))
        draws = mode.values + np.linalg.solve(factor.T, normals.T).T
        pairs = [
            (point, point.log_posterior + z @ z / 2)
            for values, z in zip(draws, normals, strict=True)
            if (point := self._try_evaluate(values))
        ]
        points, log_weights = zip(*pairs or [(mode, 0.0)], strict=True)
        return points, temper_weights(np.array(log_weights), min_fraction=0.25)


def compute_ess_fraction(weights: Floats) -> float:
    """Return the effective sample size of normalized `weights`, as a fraction of their count."""
    return 1 / float(len(weights) * weights @ weights)


def temper_weights(log_weights: Floats, min_fraction: float) -> Floats:
    """Normalize the weights, raised to the highest power that keeps that effective fraction."""
    for power in 0.85 ** np.arange(100):
        if compute_ess_fraction(weights := softmax(power * log_weights)) >= min_fraction:
            break
    return np.asarray(weights)
