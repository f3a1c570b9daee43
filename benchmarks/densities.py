"""Test densities: SciPy distributions, and mixtures of them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats


class DensityCase(NamedTuple):
    """A true distribution, the `bounds` passed to the fit, and the best competitor's error."""

    distribution: Any
    bounds: tuple[float, float | None] | None = None
    best_error: float | None = None


class Mixture:
    """A finite mixture of SciPy distributions, from pairs (weight, distribution)."""

    def __init__(self, *components):
        self.weights = np.array([weight for weight, _ in components])
        self.distributions = [distribution for _, distribution in components]

    def pdf(self, x):
        return self.weights @ [distribution.pdf(x) for distribution in self.distributions]

    def cdf(self, x):
        return self.weights @ [distribution.cdf(x) for distribution in self.distributions]

    def ppf(self, q):
        x = np.unique(
            [
                distribution.ppf(np.linspace(1e-9, 1 - 1e-9, 4001))
                for distribution in self.distributions
            ]
        )
        return np.interp(q, self.cdf(x), x)

    def rvs(self, size, random_state):
        counts = random_state.multinomial(size, self.weights)
        return np.concatenate(
            [
                distribution.rvs(k, random_state)
                for distribution, k in zip(self.distributions, counts, strict=True)
            ]
        )


def make_normal_mixture(*components):
    return Mixture(*((weight, stats.norm(mean, sd)) for weight, mean, sd in components))


# Densities of Marron and Wand (1992), and two with bounded support.
STANDARD_DENSITIES = {
    "MW1": DensityCase(stats.norm(), None, 1.11),
    "MW2": DensityCase(
        make_normal_mixture((0.2, 0, 1), (0.2, 0.5, 2 / 3), (0.6, 13 / 12, 5 / 9)), None, 1.69
    ),
    "MW3": DensityCase(
        make_normal_mixture(*((1 / 8, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8))),
        None,
        6.16,
    ),
    "MW6": DensityCase(make_normal_mixture((0.5, -1, 2 / 3), (0.5, 1, 2 / 3)), None, 1.62),
    "MW10": DensityCase(
        make_normal_mixture((0.5, 0, 1), *((0.1, k / 2 - 1, 0.1) for k in range(5))), None, 9.11
    ),
    "Exp(1)": DensityCase(stats.expon(), (0, None), 1.75),
    "Beta(1, 2)": DensityCase(stats.beta(1, 2), (0, 1), 6.06),
}
DIFFICULT_DENSITIES = {
    "Cauchy": DensityCase(stats.cauchy()),
    "log-normal, 4 decades": DensityCase(stats.lognorm(1.5)),
    "Student(10)": DensityCase(stats.t(10)),
    "uniform, no bounds": DensityCase(stats.uniform()),
    "Beta(½, ½)": DensityCase(stats.beta(0.5, 0.5), (0, 1)),
    "far clusters": DensityCase(make_normal_mixture((0.6, 0, 1), (0.4, 1000, 2))),
    "near clusters": DensityCase(make_normal_mixture((0.1, -8, 0.5), (0.85, 0, 2), (0.05, 12, 1))),
    "Laplace": DensityCase(stats.laplace()),
}
# No default of the library was tuned on these.
HELD_OUT_DENSITIES = {
    "Gamma(3)": DensityCase(stats.gamma(3), (0, None)),
    "logistic": DensityCase(stats.logistic()),
    "Gumbel": DensityCase(stats.gumbel_r()),
    "Beta(2, 5)": DensityCase(stats.beta(2, 5), (0, 1)),
    "triangle": DensityCase(stats.triang(0.3)),
    "MW4": DensityCase(make_normal_mixture((2 / 3, 0, 1), (1 / 3, 0, 0.1))),
    "MW8": DensityCase(make_normal_mixture((0.75, 0, 1), (0.25, 1.5, 1 / 3))),
    "MW9": DensityCase(make_normal_mixture((0.45, -1.2, 0.6), (0.45, 1.2, 0.6), (0.1, 0, 0.25))),
}
