"""Theorems 1.4 and 2.1: a squared exponential prior contracts slowly unless it is rescaled."""

from functools import partial

import numpy as np
import true_functions
from report import StudyReport, run_study
from true_functions import GRID

import credibly as cr
from credibly.priors import SquaredExponential


def run_replication(n, rng):
    # Regression on a uniform grid with this noise sd is the white noise model.
    noise = np.sqrt(len(GRID) / n)
    rough_truth = true_functions.make_function(1)
    fixed = cr.curve(
        GRID, rng.normal(rough_truth, noise), noise=noise, prior=SquaredExponential(1, 1)
    )
    draws = fixed.sample(GRID, draws=50, rng=rng)
    results = {"Fixed, β = 1": cr.theory.lq_distance(draws, rough_truth, weights=1 / 4096).mean()}
    for smoothness in (1, 2):
        truth = true_functions.make_density(true_functions.make_function(smoothness))
        x = true_functions.sample_density(truth, n, rng)
        post = cr.density(x, prior=SquaredExponential(scale=1), bounds=(0, 1), rng=rng)
        distances = cr.theory.hellinger(
            post.sample(GRID, draws=50, rng=rng), truth, weights=1 / 4096
        )
        results[f"Rescaled, β = {smoothness}"] = distances.mean()
    return results


def compute_adaptive_rate(beta, n):
    return cr.theory.minimax_rate(beta, n) * np.log(n) ** ((4 * beta + 1) / (4 * beta + 2))


study = run_study(run_replication, [1000, 10**4, 10**5, 10**6], 8)
with StudyReport(__file__, "distance from the truth") as report:
    report.add_rate(study, "Fixed, β = 1", lambda n: 1 / np.log(n))
    for smoothness in (1, 2):
        report.add_rate(
            study, f"Rescaled, β = {smoothness}", partial(compute_adaptive_rate, smoothness)
        )
