"""Coverage, width and error of `curve` and its 95% band, by simulation.

Run: python benchmarks/curve_accuracy.py [replications] [seed] ['substring of a name|another']
"""

import sys
from typing import Any, NamedTuple

import timing  # noqa: F401  # isort: skip
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import credibly as cr


def evaluate_smooth(x):
    return 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10


def evaluate_cusp(x):
    return 4 * np.sqrt(np.abs(x - 0.5))


def evaluate_kink(x):
    return 3 * np.abs(x - 0.4)


def evaluate_rough(x):
    k = np.arange(1, 200)
    return np.cos(np.pi * np.outer(x, k - 0.5)) @ (np.sqrt(2) * k**-1.5 * np.sin(k))


def make_uniform_grid(rng, n):
    return np.arange(1, n + 1) / n


def sample_uniform(rng, n):
    return np.sort(rng.random(n))


def make_white_noise(sd):
    return lambda rng, x: sd * rng.standard_normal(len(x))


def make_ar1_noise(sd, rho):
    def sample_noise(rng, x):
        innovations = np.sqrt(1 - rho**2) * rng.standard_normal(len(x) + 200)
        return sd * lfilter([1], [1, -rho], innovations)[200:]

    return sample_noise


def sample_heteroscedastic_noise(rng, x):
    return (0.2 + 1.8 * x) * rng.standard_normal(len(x))


def make_outlier_noise(count, magnitude):
    return lambda rng, x: (
        rng.standard_normal(len(x)) + magnitude * (rng.permutation(len(x)) < count)
    )


class Scenario(NamedTuple):
    truth: Any
    n: int
    sample_x: Any
    sample_noise: Any
    prior: Any = None


SCENARIOS = {
    "smooth": Scenario(evaluate_smooth, 1024, make_uniform_grid, make_white_noise(1)),
    "kink, n = 200": Scenario(evaluate_kink, 200, sample_uniform, make_white_noise(0.5)),
    "kink, n = 2000": Scenario(evaluate_kink, 2000, sample_uniform, make_white_noise(0.5)),
    "rough, n = 200": Scenario(evaluate_rough, 200, sample_uniform, make_white_noise(0.5)),
    "rough, n = 2000": Scenario(evaluate_rough, 2000, sample_uniform, make_white_noise(0.5)),
    "cusp, smoothness 0.5": Scenario(
        evaluate_cusp, 1024, make_uniform_grid, make_white_noise(1), cr.priors.Series(0.5)
    ),
    "cusp": Scenario(evaluate_cusp, 1024, make_uniform_grid, make_white_noise(1)),
    "smooth, unequal noise": Scenario(
        evaluate_smooth, 500, make_uniform_grid, sample_heteroscedastic_noise
    ),
    "smooth, an outlier of 100 sd": Scenario(
        evaluate_smooth, 500, make_uniform_grid, make_outlier_noise(1, 100)
    ),
    "smooth, AR(0.5)": Scenario(evaluate_smooth, 500, make_uniform_grid, make_ar1_noise(1, 0.5)),
    "rough, AR(0.5)": Scenario(evaluate_rough, 500, sample_uniform, make_ar1_noise(0.5, 0.5)),
}
# No default of the library was tuned on these.
HELD_OUT_SCENARIOS = {
    "line, n = 20": Scenario(lambda x: 2 * x, 20, sample_uniform, make_white_noise(1)),
    "logistic": Scenario(
        lambda x: 3 / (1 + np.exp(15 - 25 * x)), 300, sample_uniform, make_white_noise(0.4)
    ),
    "chirp": Scenario(lambda x: np.sin(30 * x**2), 800, sample_uniform, make_white_noise(0.5)),
    "20 cycles": Scenario(
        lambda x: np.sin(40 * np.pi * x), 600, make_uniform_grid, make_white_noise(0.7)
    ),
    "Runge, clustered x": Scenario(
        lambda x: 2 / (1 + 100 * (x - 0.3) ** 2),
        400,
        lambda rng, n: np.sort(rng.beta(2, 5, n)),
        make_white_noise(0.3),
    ),
    "exp, 12 tied x": Scenario(
        lambda x: np.exp(2 * x), 96, lambda rng, n: np.arange(n) // 8 / 11, make_white_noise(0.5)
    ),
    "sine, skewed noise": Scenario(
        lambda x: np.sin(7 * x),
        600,
        sample_uniform,
        lambda rng, x: rng.exponential(size=len(x)) - 1,
    ),
    "sine, Student(3) noise": Scenario(
        lambda x: np.sin(7 * x), 600, sample_uniform, lambda rng, x: rng.standard_t(3, len(x)) / 2
    ),
    "sine, 5% outliers": Scenario(
        lambda x: 2 * np.sin(7 * x), 600, sample_uniform, make_outlier_noise(30, 20)
    ),
    "saturation, x over 5 decades": Scenario(
        lambda x: x / (0.001 + x),
        100,
        lambda rng, n: np.geomspace(1e-5, 1, n),
        make_white_noise(0.05),
    ),
    "sine, AR(0.85)": Scenario(
        lambda x: 2 * np.sin(7 * x), 1000, make_uniform_grid, make_ar1_noise(1, 0.85)
    ),
}


def score_replication(scenario, rng):
    x = scenario.sample_x(rng, scenario.n)
    post = cr.curve(x, scenario.truth(x) + scenario.sample_noise(rng, x), prior=scenario.prior)
    points = np.append(np.linspace(x[0], x[-1], 501), x[:: len(x) // 100 + 1])
    points = np.append(points, np.clip([0.4, 0.5], x[0], x[-1]))  # The kink and the cusp.
    low, high = post.band(points)
    truth = scenario.truth(points)
    return {
        "covers": np.all((low <= truth) & (truth <= high)),
        "width": np.mean((high - low)[:501]),
        "squared error": np.mean((post.mean(x) - scenario.truth(x)) ** 2),
        "correlation": post.correlation,
        "outliers": len(post.outliers),
        "noise varies": np.ptp(post.noise()) > 0,
    }


def main(replications="500", seed="0", name_filter=""):
    rng = np.random.default_rng(int(seed))
    rows = {}
    for name, scenario in (SCENARIOS | HELD_OUT_SCENARIOS).items():
        if any(pattern in name for pattern in name_filter.split("|")):
            rows[name] = pd.DataFrame(
                [score_replication(scenario, rng) for _ in range(int(replications))]
            ).mean()
    print(pd.DataFrame(rows).T.round(4).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
