"""Theorems 3.6, 3.10 and 3.11: credible ellipsoids, multiscale sets, and Donsker's theorem."""

import numpy as np
import true_functions
from report import StudyReport, run_study
from scipy.special import kolmogi
from true_functions import GRID

import credibly as cr

DENSITY = 0.75 + np.abs(GRID - 0.5)


def run_replication(n, rng):
    truth = true_functions.make_coefficients(1.5, 256)
    observations = truth + rng.normal(size=256) / np.sqrt(n)
    ellipsoid = cr.white_noise(observations, n, prior=cr.priors.Series(1, 2), rng=rng).ellipsoid()
    levels = cr.theory.cutoff(0.75, n, logarithm=False)
    x = true_functions.sample_density(DENSITY, n, rng)
    post = cr.density(x, prior=cr.priors.Histogram(2**levels), bounds=(0, 1), rng=rng)
    multiscale_set = post.multiscale_set(levels=levels)
    low, high = post.cdf.band(GRID)
    cdf = (DENSITY.cumsum() - DENSITY / 2) / len(GRID)
    return {
        "Ellipsoid: coverage": ellipsoid.contains(truth),
        "Multiscale set: coverage": multiscale_set.contains(lambda t: np.interp(t, GRID, DENSITY)),
        "Donsker's band: coverage": np.all((low <= cdf) & (cdf <= high)),
        "Ellipsoid: radius × √n": ellipsoid.radius * np.sqrt(n),
        "Multiscale set: radius × √n": multiscale_set.radius * np.sqrt(n),
        "Donsker's band: radius × √n": np.max(high - low) / 2 * np.sqrt(n),
    }


study = run_study(run_replication, [100, 1000, 10**4, 10**5], 300)
with StudyReport(__file__, "coverage at 95%", "radius × √n") as report:
    radii = {"Ellipsoid": "bounded", "Multiscale set": "bounded", "Donsker's band": kolmogi(0.05)}
    for name, radius in radii.items():
        report.add_limit(study, f"{name}: coverage", 0.95, panel=0)
        report.add_limit(study, f"{name}: radius × √n", radius)
