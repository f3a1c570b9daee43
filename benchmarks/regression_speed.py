"""Time `sparse_regression` and its Monte Carlo cost against susieR (if `Rscript` has it).

Run: python benchmarks/regression_speed.py [table.csv with a column y ...]
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import timing  # isort: skip
import numpy as np
import pandas as pd
from designs import simulate_autoregressive
from scipy import sparse

import credibly as cr
from credibly import priors

MILLIPEDE_COST = 2.6e-4  # Recorded for X of shape (200, 1000).


class Measurement(NamedTuple):
    seconds: float
    cost: float


def measure_cost(label, X, y, seed_count=4, **options):
    """Print and return the CPU seconds of a fit, and its Monte Carlo cost.

    The cost is those seconds × the mean squared difference in inclusion probability of two seeds.
    """
    start = time.process_time()
    runs = [
        cr.sparse_regression(X, y, rng=seed, **options).inclusion() for seed in range(seed_count)
    ]
    elapsed = (time.process_time() - start) / seed_count
    squared_difference = 2 * np.var(runs, axis=0, ddof=1).mean()
    print(
        f"{label:<34}{elapsed:7.2f} s  seeds differ by {squared_difference**0.5:.4f}  "
        f"cost {elapsed * squared_difference:.1e}"
    )
    return Measurement(elapsed, elapsed * squared_difference)


def main(*table_paths):
    tick = timing.measure_tick()
    rng = np.random.default_rng(7)
    print(f"tick: {tick:.4f} s")
    cr.sparse_regression(*simulate_autoregressive(50, 200, 2, 0.5, rng)[:2])
    costs = [
        measure_cost("(200, 1000)", *simulate_autoregressive(200, 1000, 10, 0.9, rng)[:2]).cost
        for _ in range(8)
    ]
    millipede_cost = MILLIPEDE_COST * tick / timing.REFERENCE_TICK_SECONDS
    print(f"  {millipede_cost / np.mean(costs):.0f} x below millipede")
    X, y, _ = simulate_autoregressive(200, 1000, 10, 0.9, rng)
    for slab in (priors.Normal(), priors.StudentT(3), priors.PolynomialTail(4)):
        measure_cost(f"(200, 1000), {type(slab).__name__}", X, y, 2, slab=slab)
    for table in map(pd.read_csv, table_paths):
        measure_cost(f"table of shape {table.shape}", table.drop(columns="y"), table.y)
    with tempfile.TemporaryDirectory() as directory:
        pd.DataFrame(X).assign(y=y).to_csv(path := Path(directory) / "in.csv", index=False)
        print(f"command line: {timing.time_command('regress', path, '--y', 'y'):.2f} s")
        X, y, _ = simulate_autoregressive(500, 10_000, 20, 0.6, rng)
        our_seconds = measure_cost("(500, 10000)", X, y, 2).seconds
        np.column_stack([y, X]).T.tofile(path)
        setup = f"library(susieR); d <- matrix(readBin('{path}', 'double', 1e7), 500)"
        if susie_seconds := timing.time_r_call(setup, "susie(d[, -1], d[, 1], L = 20)"):
            print(f"  {susie_seconds / our_seconds:.1f} x susieR ({susie_seconds:.1f} s)")
    measure_cost("(100000, 50)", *simulate_autoregressive(10**5, 50, 10, 0.9, rng)[:2], 2)
    measure_cost(
        "(1000, 2000), 100 non-zero", *simulate_autoregressive(1000, 2000, 100, 0.5, rng)[:2], 2
    )
    X = sparse.random_array((20_000, 20_000), density=0.002, rng=rng, format="csc")
    measure_cost(
        "(20000, 20000), sparse", X, 2 * X[:, :10].sum(axis=1) + rng.normal(size=20_000), 2
    )
    X, y, _ = simulate_autoregressive(1000, 100_000, 20, 0.6, rng)
    start = time.process_time()
    peak = timing.measure_peak_gigabytes(lambda: cr.sparse_regression(X, y, rng=0))
    print(f"(1000, 100000): {time.process_time() - start:.0f} s, {peak:.2f} GB beyond X")


if __name__ == "__main__":
    main(*sys.argv[1:])
