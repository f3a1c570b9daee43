"""Curves with local features. x is uniform on [0, 1], and the noise is normal with sd 0.4."""

import numpy as np

NOISE_SD = 0.4


def evaluate_rough(x):
    k = np.arange(1, 200)
    return np.cos(np.pi * np.outer(x, k - 0.5)) @ (np.sqrt(2) * k**-1.5 * np.sin(k))


def evaluate_pulse(u):
    return np.maximum(u, 0) * np.exp(1 - np.maximum(u, 0))


def evaluate_ringing(u):
    return (u > 0) * (1 + 0.6 * np.exp(-np.abs(u)) * np.sin(3 * u))


# The features of these are among the model's shapes.
MODEL_TRUTHS = {
    "jump": lambda x: np.sin(4 * x) + 1.5 * (x > 0.55),
    "cusp": lambda x: 2 * np.sqrt(np.abs(x - 0.5)),
    "peak": lambda x: x + 2 * np.exp(-0.5 * ((x - 0.3) / 0.006) ** 2),
    "three jumps": lambda x: x + 1.5 * (x > 0.2) - 2 * (x > 0.47) + 1.2 * (x > 0.8),
    "root onset": lambda x: 3 * np.sqrt(np.maximum(x - 0.6, 0)),
}
# The features of these are not.
DEVELOPMENT_TRUTHS = {
    "Lorentz peak": lambda x: np.cos(3 * x) + 2.5 / (1 + ((x - 0.62) / 0.012) ** 2),
    "cube-root cusp": lambda x: 3 * np.cbrt(np.abs(x - 0.35)),
    "logarithmic onset": lambda x: 0.6 * np.log1p(np.maximum(x - 0.45, 0) / 0.005),
    "triangle": lambda x: x**2 - 2 * np.maximum(1 - np.abs(x - 0.4) / 0.03, 0),
    "jump with ringing": lambda x: 1.8 * evaluate_ringing((x - 0.3) / 0.03),
    "semicircle": lambda x: -x + 2 * np.sqrt(np.maximum(1 - ((x - 0.7) / 0.03) ** 2, 0)),
}
# Nor are the features of these, on which no default was tuned.
HELD_OUT_TRUTHS = {
    "gamma pulse": lambda x: np.sin(3 * x) + 2.2 * evaluate_pulse((x - 0.25) / 0.012),
    "arctangent step": lambda x: np.cos(4 * x) + 0.7 * np.arctan((x - 0.42) / 0.004),
    "doublet": lambda x: x + 4 * (u := (x - 0.55) / 0.018) * np.exp(-(u**2)),
    "quarter-power onset": lambda x: np.exp(x) - 2.5 * np.maximum(x - 0.35, 0) ** 0.25,
    "trapezoid": lambda x: np.sin(5 * x) + 1.8 * np.clip(4 - np.abs(x - 0.6) / 0.012, 0, 1),
    "two-sided spike": lambda x: x - 2.5 / (1 + np.maximum((x - 0.3) / 0.03, (0.3 - x) / 0.006)),
}
HOMOGENEOUS_TRUTHS = {
    "sine": lambda x: np.sin(6 * x),
    "line": lambda x: 2 * x,
    "two humps": lambda x: 0.08 * x**11 * (10 * (1 - x)) ** 6 + 4 * (10 * x) ** 3 * (1 - x) ** 10,
    "kink": lambda x: 3 * np.abs(x - 0.4),
    "rough": evaluate_rough,
}
TRUTHS = MODEL_TRUTHS | DEVELOPMENT_TRUTHS | HELD_OUT_TRUTHS | HOMOGENEOUS_TRUTHS


def simulate(name, row_count, seed):
    """Return x, y and the truth at x."""
    rng = np.random.default_rng([seed, row_count, list(TRUTHS).index(name)])
    truth = TRUTHS[name](x := np.sort(rng.random(row_count)))
    return x, truth + NOISE_SD * rng.standard_normal(row_count), truth
