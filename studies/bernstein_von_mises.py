"""Theorems 3.3 to 3.5: a scalar posterior converges to the efficient normal distribution."""

from typing import NamedTuple

import numpy as np
import true_functions
from report import StudyReport, run_study

import credibly as cr
from credibly.priors import Histogram, RiemannLiouville, Series


class ScalarFit(NamedTuple):
    """A posterior, an efficient estimate with its sd, and the true value."""

    post: cr.ScalarPosterior
    estimate: float
    sd: float
    truth: float


def fit_translation(n, rng):
    """Fit a center of symmetry. The efficient estimate is the one that is linear in the noise."""
    size = 256
    k = np.arange(1.0, 128)[:, None]
    angles = 2 * np.pi * k * (np.arange(size) - 140.3) / size
    amplitudes = np.sqrt(2) * k**-3.5
    slope = np.sum(amplitudes * np.sin(angles) * 2 * np.pi * k / size, axis=0)
    noise = rng.normal(0, sd := np.sqrt(size / n), size)
    y = np.sum(amplitudes * np.cos(angles), axis=0) + noise
    post = cr.symmetry_center(y, prior=Series(2, 1), noise=sd)
    estimate = 140.3 + slope @ noise / (slope @ slope)
    return ScalarFit(post, estimate, sd=sd / np.linalg.norm(slope), truth=140.3)


def fit_cox(n, rng):
    """Fit a Cox coefficient. The efficient estimate maximizes the partial likelihood."""
    z = rng.uniform(-1, 1, n)
    times = np.log1p(rng.exponential(np.exp(-z)))  # The baseline hazard is eᵗ.
    censoring_times = np.minimum(rng.uniform(0, 3, n), 1)
    data = {"t": np.minimum(times, censoring_times), "e": times < censoring_times, "z": z}
    post = cr.cox(data, "z", time="t", event="e", prior=RiemannLiouville(2, 1), rng=rng)
    order = np.argsort(-data["t"])
    z, events = z[order], data["e"][order]
    beta = 0.0
    for _ in range(8):
        risk_sum, first_moment, second_moment = np.cumsum(
            np.exp(beta * z) * z ** np.c_[:3], axis=1
        )[:, events]
        information = np.sum(second_moment / risk_sum - (first_moment / risk_sum) ** 2)
        beta += np.sum(z[events] - first_moment / risk_sum) / information
    marginal = cr.ScalarPosterior(post.sample(draws=1600, rng=rng)[:, 0], "β")
    return ScalarFit(marginal, beta, sd=information**-0.5, truth=1)


def fit_population_mean(n, rng):
    """Fit the mean of a density. The efficient estimate is the sample mean."""
    density = true_functions.make_density(true_functions.make_function(1))
    x = true_functions.sample_density(density, n, rng)
    post = cr.density(x, prior=Histogram(round(n**0.4)), bounds=(0, 1), rng=rng)
    truth = np.mean(true_functions.GRID * density)
    return ScalarFit(post.functional("mean"), x.mean(), sd=x.std() / np.sqrt(n), truth=truth)


MODELS = {"Translation": fit_translation, "Cox": fit_cox, "Mean of a density": fit_population_mean}


def run_replication(n, rng):
    results = {}
    for name, fit_model in MODELS.items():
        fit = fit_model(n, rng)
        distance = cr.theory.total_variation(fit.post, mean=fit.estimate, sd=fit.sd)
        low, high = fit.post.interval()
        results[f"{name}: total variation"] = distance
        results[f"{name}: coverage"] = low < fit.truth < high
        results[name] = distance.error
    return results


study = run_study(run_replication, [30, 100, 1000, 10000], 200)
with StudyReport(
    __file__, "total variation to the normal distribution", "coverage at 95%"
) as report:
    for name in MODELS:
        noise_floor = study.summary()[name].iloc[-1]  # The estimate for exactly normal draws.
        report.add_limit(study, f"{name}: total variation", noise_floor, panel=0)
        report.add_limit(study, f"{name}: coverage", 0.95)
