"""Time `sparse_means` (the fit, inclusion probabilities and means) against other libraries.

ashr is timed in this run if `Rscript` has it. The other R packages are not always available, so
their recorded times are scaled to this machine by `timing.measure_tick`.

Run: python benchmarks/means_speed.py
"""

import tempfile
from functools import partial
from pathlib import Path

import timing  # isort: skip
import numpy as np

import credibly as cr
from credibly import priors

RECORDED_SECONDS = {"SequenceSpikeSlab": 9.3, "EbayesThresh": 1.0, "ebnm": 9.0}
LAPLACE = priors.Laplace(1)
SLABS = [
    priors.Normal(3),
    priors.Cauchy(1),
    priors.QuasiCauchy(1),
    priors.StudentT(3, 1),
    priors.ExpPower(0.5, 1),
    priors.ExpPower(3, 4),
    priors.Uniform(8),
    priors.PolynomialTail(4, 1),
    priors.StretchedExponential(0.5, 1),
]


def simulate_data(n, unequal=False):
    rng = np.random.default_rng(n)
    se = rng.uniform(0.5, 2, n) if unequal else 1.0
    return np.where(rng.random(n) < 0.05, rng.normal(0, 4, n), 0) + se * rng.normal(size=n), se


def make_size_priors(n):
    k = np.arange(n + 1)
    return [
        priors.BetaBinomial(1, n + 1),
        priors.Complexity(0.1, 3),
        priors.PowerComplexity(1, 1),
        priors.Binomial(),
        priors.CustomSize(np.where(k % 7 == 3, -np.inf, 20 * np.sin(k / 30))),
    ]


def fit_and_summarize(x, se, *, quantiles=False, **prior):
    post = cr.sparse_means(x, se, **prior)
    return post.inclusion(), post.mean(), quantiles and (post.median(), post.interval())


def time_fit(data, repeat_count=3, **options):
    return timing.measure_cpu_time(lambda: fit_and_summarize(*data, **options), repeat_count)


def time_ashr(x, se, directory):
    np.savetxt(path := directory / "x.txt", np.column_stack([x, se]))
    setup = f"library(ashr); d <- read.table('{path}')"
    return timing.time_r_call(setup, "ash(d$V1, d$V2, mixcompdist = 'normal')")


def make_summary_calls(n):
    """Return the default fit with its summary, for known and for estimated unequal errors."""
    x, se = simulate_data(n, unequal=True)
    estimated_se = se * np.sqrt(np.random.default_rng(0).chisquare(4, n) / 4)
    return {
        "unequal se": lambda: cr.sparse_means(x, se).summary(),
        "df = 4": lambda: cr.sparse_means(x, estimated_se, df=4).summary(),
    }


def time_means_command(n, directory, *options):
    value, se = simulate_data(n, unequal=True)
    return timing.time_command_on_columns(directory, "means", *options, value=value, se=se)


def main():
    tick = timing.measure_tick()
    print(f"tick: {tick:.4f} s")

    def print_timing(name, elapsed, competitor=None):
        scaled = competitor and RECORDED_SECONDS[competitor] * tick / timing.REFERENCE_TICK_SECONDS
        print(
            f"{name:<58}{elapsed:8.3f} s",
            f"  {scaled / elapsed:.1f} x {competitor}" if competitor else "",
        )

    for n, competitor in ((10**4, "SequenceSpikeSlab"), (10**6, "EbayesThresh")):
        data = simulate_data(n)
        for prior in make_size_priors(n):
            print_timing(
                f"n = {n:,}, {prior}", time_fit(data, size_prior=prior, slab=LAPLACE), competitor
            )
    extra_seconds = time_fit(data, slab=LAPLACE, quantiles=True) - time_fit(data, slab=LAPLACE)
    print_timing("  medians and intervals, in addition", extra_seconds)
    print_timing("default", time_fit(data), "ebnm")
    print_timing("default, with medians and intervals", time_fit(data, quantiles=True))
    print_timing("default, se estimated", time_fit((data[0], None)))
    print_timing("Laplace with an estimated scale", time_fit(data, slab=priors.Laplace()))
    unequal = simulate_data(10**6, unequal=True)
    print_timing("default, unequal se", time_fit(unequal))
    for name, dataset in (("equal", data), ("unequal", unequal)):
        slowest, slab = max((time_fit(dataset, 1, slab=slab), repr(slab)) for slab in SLABS)
        ratio = slowest / time_fit(dataset, slab=LAPLACE)
        print_timing(f"slowest, {name} se: {slab}, {ratio:.1f} x Laplace", slowest)

    data = simulate_data(10**7)
    for name, prior in (("default", {}), ("Laplace", {"slab": LAPLACE})):
        peak = timing.measure_peak_gigabytes(partial(fit_and_summarize, *data, **prior))
        print_timing(f"n = 10,000,000, {name}, peak {peak:.2f} GB", time_fit(data, 1, **prior))

    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        ashr_elapsed = time_ashr(*simulate_data(10**5, unequal=True), directory)
        for name, call in make_summary_calls(10**5).items():
            elapsed = timing.measure_cpu_time(call)
            ratio = f", {ashr_elapsed / elapsed:.0f} x ashr in this run" if ashr_elapsed else ""
            print_timing(f"n = 100,000, summary, {name}{ratio}", elapsed)
        for name, call in make_summary_calls(10**7).items():
            peak = timing.measure_peak_gigabytes(call)
            elapsed = timing.measure_cpu_time(call, 1)
            print_timing(f"n = 10,000,000, summary, {name}, peak {peak:.2f} GB", elapsed)
        print_timing("command line, 6,000 rows", time_means_command(6000, directory))
        print_timing(
            "  with a plot", time_means_command(6000, directory, "--plot", directory / "plot.png")
        )
        print_timing(
            "  with --slab Laplace", time_means_command(6000, directory, "--slab", "Laplace")
        )
        print_timing("command line, 1,000,000 rows", time_means_command(10**6, directory))


if __name__ == "__main__":
    main()
