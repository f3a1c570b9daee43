"""The overhead of a study, its speedup with two workers, and the run times of `theory`."""

import tempfile
import time
from functools import partial
from pathlib import Path

from timing import measure_cpu_time, measure_tick

# isort: split
import numpy as np

import credibly as cr


def run_empty_replication(n, rng):
    return {"n again": n}


def run_curve_replication(n, rng):
    x = rng.random(n)
    low, high = cr.curve(x, np.sin(7 * x) + rng.normal(size=n)).band()
    return {"width": np.mean(high - low)}


def time_study(experiment, replications, **options):
    start = time.perf_counter()
    cr.study.run(experiment, sizes=[1000], replications=replications, rng=0, **options)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(f"Tick: {measure_tick():.3f} s")
    time_study(run_curve_replication, 2)
    with tempfile.TemporaryDirectory() as directory:
        for checkpoint in (None, Path(directory, "runs.jsonl")):
            milliseconds = time_study(run_empty_replication, 10**4, checkpoint=checkpoint) / 10
            condition = "with" if checkpoint else "without"
            print(f"Overhead, {condition} a checkpoint: {milliseconds:.3f} ms a run")
    print(f"Starting two workers: {time_study(run_curve_replication, 2, n_jobs=2):.1f} s")
    times = [
        [time_study(run_curve_replication, 300, n_jobs=n_jobs) for n_jobs in (1, 2)]
        for _ in range(5)
    ]
    serial_seconds, parallel_seconds = np.min(times, axis=0)
    print(
        f"300 curves: {serial_seconds:.1f} s, "
        f"and {serial_seconds / parallel_seconds:.2f} times as fast on two workers"
    )

    priors = cr.priors
    for prior in (priors.Series(1, 1), priors.RiemannLiouville(1.5, 1), priors.BrownianMotion(1)):
        functions = {
            "small_ball": partial(cr.theory.small_ball, prior, 0.01),
            "rate": partial(cr.theory.rate, prior, np.sin, 10**6),
            "small_ball_sup": partial(cr.theory.small_ball_sup, prior, 0.3, rng=0),
        }
        print(
            prior,
            *(
                f"{name} {measure_cpu_time(function, 2):.3f} s"
                for name, function in functions.items()
            ),
            sep=", ",
        )
