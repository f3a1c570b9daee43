"""Time `density` and its band against R's logspline (if `Rscript` has it) and SciPy, in one run.

Run: python benchmarks/density_speed.py
"""

import tempfile
from pathlib import Path

import timing  # isort: skip
import numpy as np
from densities import DIFFICULT_DENSITIES, STANDARD_DENSITIES
from scipy.stats import gaussian_kde

import credibly as cr
from credibly import priors

PYMC_SECONDS = 2.5  # Recorded seconds of sampling with nutpie, for a binned log-Gaussian process.
MARRON_WAND = [name for name in STANDARD_DENSITIES if name.startswith("MW")]


def simulate_data(name, n):
    return (STANDARD_DENSITIES | DIFFICULT_DENSITIES)[name].distribution.rvs(
        size=n, random_state=np.random.default_rng(n)
    )


def fit_with_band(x, **options):
    post = cr.density(x, rng=0, **options)
    post.band()
    return post


def main():
    tick = timing.measure_tick()
    print(f"tick: {tick:.4f} s")

    def print_timing(label, x, competitor_seconds=None, **options):
        elapsed = timing.measure_cpu_time(lambda: fit_with_band(x, **options), 2)
        comparison = f"  {competitor_seconds / elapsed:.1f} x PyMC" if competitor_seconds else ""
        diagnostics = fit_with_band(x, **options).diagnostics or ""
        print(f"{label:<50}{elapsed:8.3f} s  {diagnostics}{comparison}")
        return elapsed

    for n in (10**3, 10**4, 10**5, 10**6):
        for name in (*MARRON_WAND, "Cauchy"):
            print_timing(
                f"n = {n:,}, {name}",
                simulate_data(name, n),
                PYMC_SECONDS * tick / timing.REFERENCE_TICK_SECONDS,
            )
    x = simulate_data("MW6", 10**7)
    peak = timing.measure_peak_gigabytes(lambda: fit_with_band(x))
    print_timing(f"n = 10,000,000, MW6, peak {peak:.2f} GB", x)
    for prior in (priors.GaussianMixture(), priors.BetaMixture(), priors.Bernstein()):
        for name in MARRON_WAND:
            print_timing(
                f"n = 10,000, {name}, {type(prior).__name__}",
                simulate_data(name, 10**4),
                prior=prior,
            )
    x = simulate_data("MW6", 10**6)
    for prior in (priors.Histogram(), priors.PolyaTree(), priors.Wavelet(), priors.SparseWavelet()):
        print_timing(f"n = 1,000,000, MW6, {type(prior).__name__}", x, prior=prior)
    distribution_seconds = timing.measure_cpu_time(lambda: cr.distribution(x).band())
    print(f"distribution, n = 1,000,000: {distribution_seconds:.3f} s")

    our_seconds = print_timing("n = 1,000,000, MW6", x)
    grid = np.linspace(-4, 4, 512)
    kde_seconds = timing.measure_cpu_time(lambda: gaussian_kde(x)(grid), 1)
    print(f"  {kde_seconds / our_seconds:.0f} x gaussian_kde")
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(path := Path(directory) / "x.txt", x)
        if competitor_seconds := timing.time_r_call(
            f"library(logspline); x <- scan('{path}')", "logspline(x)"
        ):
            print(f"  {competitor_seconds / our_seconds:.0f} x logspline")
        command_seconds = timing.time_command_on_columns(
            Path(directory), "density", value=x[::1000]
        )
        print(f"command line, 1,000 rows: {command_seconds:.2f} s")


if __name__ == "__main__":
    main()
