"""Time `curve` and its band against mgcv (if `Rscript` has it) and scikit-learn, in one run.

Run: python benchmarks/curve_speed.py
"""

import tempfile
import warnings
from pathlib import Path

import timing  # isort: skip
import numpy as np
from curve_accuracy import evaluate_kink, evaluate_rough, evaluate_smooth
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import credibly as cr

PYMC_SECONDS = 3.5  # Recorded seconds of sampling with nutpie, at n = 1,000.


def simulate_data(n, truth=evaluate_smooth):
    rng = np.random.default_rng(n)
    grid = np.linspace(0, 1, 10_001)
    x = rng.random(n)
    return x, np.interp(x, grid, truth(grid)) + rng.standard_normal(n)


def time_fit(data, repeat_count=3, **options):
    return timing.measure_cpu_time(lambda: cr.curve(*data, **options).band(), repeat_count)


def time_mgcv(data, directory):
    np.savetxt(path := directory / "xy.txt", np.column_stack(data))
    setup = f"library(mgcv); d <- as.data.frame(matrix(scan('{path}'), ncol = 2, byrow = TRUE))"
    return timing.time_r_call(
        setup, "bam(V2 ~ s(V1, k = 40, bs = 'cr'), data = d, discrete = TRUE)"
    )


def time_scikit_learn(x, y):
    model = GaussianProcessRegressor(1.0 * kernels.RBF(0.1) + kernels.WhiteKernel())
    with warnings.catch_warnings(action="ignore"):
        return timing.measure_cpu_time(lambda: model.fit(x[:, None], y), 1)


def main():
    tick = timing.measure_tick()
    print(f"tick: {tick:.4f} s")

    def print_timing(name, elapsed, **competitors):
        ratios = (
            f"  {seconds / elapsed:.1f} x {library}"
            for library, seconds in competitors.items()
            if seconds
        )
        print(f"{name:<58}{elapsed:8.3f} s", *ratios)

    with tempfile.TemporaryDirectory() as directory:
        small_data, large_data = simulate_data(1000), simulate_data(10**6)
        competitors = {
            "scikit-learn": time_scikit_learn(*small_data),
            "mgcv": time_mgcv(small_data, Path(directory)),
        }
        print_timing(
            "n = 1,000",
            time_fit(small_data, 9),
            PyMC=PYMC_SECONDS * tick / timing.REFERENCE_TICK_SECONDS,
            **competitors,
        )
        print_timing(
            "n = 1,000,000", time_fit(large_data), mgcv=time_mgcv(large_data, Path(directory))
        )
        for n in (1000, 10**6):
            for name, truth in (("kink", evaluate_kink), ("rough", evaluate_rough)):
                print_timing(f"n = {n:,}, {name}", time_fit(simulate_data(n, truth), 1))
            for prior in (cr.priors.SquaredExponential(), cr.priors.RiemannLiouville()):
                print_timing(
                    f"n = {n:,}, {type(prior).__name__}", time_fit(simulate_data(n), 1, prior=prior)
                )
        x, y = large_data
        contaminated_y = np.where(
            np.arange(len(x)) == 5, 1e6, evaluate_smooth(x) + (y - evaluate_smooth(x)) * (0.2 + x)
        )
        print_timing(
            "n = 1,000,000, unequal noise and an outlier", time_fit((x, contaminated_y), 1)
        )

        data = simulate_data(10**7)
        peak = timing.measure_peak_gigabytes(lambda: cr.curve(*data).band())
        print_timing(f"n = 10,000,000, peak {peak:.2f} GB", time_fit(data, 1))
        command_seconds = timing.time_command_on_columns(
            Path(directory), "curve", x=small_data[0], y=small_data[1]
        )
        print_timing("command line, 1,000 rows", command_seconds)


if __name__ == "__main__":
    main()
