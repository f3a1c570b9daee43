"""Theorems 2.12 to 2.14: wavelet and histogram priors reach the minimax rate in the sup norm."""

from functools import partial

import numpy as np
import true_functions
from report import StudyReport, run_study
from true_functions import GRID

import credibly as cr
from credibly.priors import ExpPower, Histogram, Wavelet
from credibly.theory import cutoff, sup_distance, sup_norm_rate

HAAR_WAVELETS, SMOOTH_WAVELETS = cr.spaces.Wavelets(1), cr.spaces.Wavelets(4)
SIGNS = np.random.default_rng(1).choice([-1, 1], 4096)


def run_white_noise_replication(n, rng):
    truth = SIGNS * 2 ** (-1.5 * HAAR_WAVELETS.levels(4096)) / 2
    prior = Wavelet(1, 1, ExpPower(1.5), log_power=1 / 1.5, moments=1)
    post = cr.white_noise(truth + rng.normal(size=4096) / np.sqrt(n), n, prior=prior)
    draws = HAAR_WAVELETS.evaluate(post.sample_coefficients(draws=20, rng=rng), GRID)
    return {"White noise, α = 1": sup_distance(draws, HAAR_WAVELETS.evaluate(truth, GRID)).mean()}


def run_density_replication(n, rng):
    cases = {
        "Log density, α = 1.25": (
            SMOOTH_WAVELETS.evaluate(SIGNS * 2 ** (-1.75 * SMOOTH_WAVELETS.levels(4096)) / 4, GRID),
            Wavelet(1, 1, levels=cutoff(1.25, n) + 1),
        ),
        "Histogram, α = 1": (np.log(0.75 + np.abs(GRID - 0.5)), Histogram(2 ** cutoff(1, n))),
    }
    results = {}
    for name, (log_density, prior) in cases.items():
        truth = true_functions.make_density(log_density)
        x = true_functions.sample_density(truth, n, rng)
        draws = cr.density(x, prior=prior, bounds=(0, 1), rng=rng).sample(GRID, draws=50, rng=rng)
        results[name] = sup_distance(draws, truth).mean()
    return results


sizes = [10**4, 10**5, 10**6, 10**7]
with StudyReport(__file__, "sup distance from the truth") as report:
    report.add_rate(
        run_study(run_white_noise_replication, sizes, 10),
        "White noise, α = 1",
        partial(sup_norm_rate, 1),
    )
    study = run_study(run_density_replication, sizes, 6)
    report.add_rate(study, "Log density, α = 1.25", partial(sup_norm_rate, 1.25))
    report.add_rate(study, "Histogram, α = 1", partial(sup_norm_rate, 1))
