"""Simulation-based calibration of each density sampler, and the default against nutpie.

Run: python benchmarks/density_calibration.py [replications] [seed]; it needs nutpie
"""

import sys
from pathlib import Path

import timing  # noqa: F401  # isort: skip
import numpy as np
import nuts
from densities import STANDARD_DENSITIES
from scipy import stats
from scipy.special import log_softmax, softmax

import credibly as cr
from credibly import priors

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reference import compute_density_ranks

from credibly.inference.refinement import select_basis_size
from credibly.models.density.binned import BinnedModel
from credibly.models.density.data import DensityData
from credibly.priors.default import AdaptiveSpectralPrior

PRIORS = [
    priors.Series(None, 3),
    priors.SquaredExponential(None, 1.5),
    priors.Wavelet(1, 2, priors.Laplace(), levels=5),
    priors.Wavelet(1, 0.5, priors.StretchedExponential(0.3), levels=4),
    priors.Bernstein(12),
    priors.GaussianMixture(),
    priors.BetaMixture(),
]


def compare_with_nutpie():
    """Compare with NUTS on the default model, over hyperparameters within e^12 of the mode."""
    x = STANDARD_DENSITIES["MW6"].distribution.rvs(200, np.random.default_rng(0))
    post = cr.density(x, rng=0)
    transform = post.distribution.cdf.transform
    data = DensityData.from_inputs(x, None, transform.bounds)
    model = BinnedModel(data, transform, AdaptiveSpectralPrior())
    search = select_basis_size(model.run_trial, *model.get_basis_size_range()).fit
    binned = search.likelihood
    fits = [
        fit for fit in search.expand_around_mode(12) if fit.log_weight > search.best.log_weight - 12
    ]
    bin_indices = binned.counts.cumsum().searchsorted(len(x) * np.linspace(0.02, 0.98, 9))
    points = transform.inverse(binned.midpoints[bin_indices])
    rng = np.random.default_rng(0)
    jacobians = np.exp(transform.log_jacobian(points)) / binned.widths[bin_indices]

    def evaluate_likelihood(predictors):
        log_probabilities = log_softmax(predictors + np.log(binned.widths), axis=1)
        return log_probabilities @ binned.counts, binned.counts - len(x) * np.exp(log_probabilities)

    def compute_densities(predictor):
        return softmax(predictor + np.log(binned.widths))[bin_indices] * jacobians

    nuts_draws = nuts.sample_statistics(fits, evaluate_likelihood, compute_densities, rng)
    nuts.compare_draws(nuts_draws, post.sample(points, draws=20_000, rng=0), post.diagnostics)


def main(replications=300, seed=0):
    for prior in PRIORS:
        ranks = compute_density_ranks(prior, 500, replications, np.random.default_rng(seed))
        p_values = [stats.kstest(column, "uniform").pvalue for column in ranks.T]
        print(f"{prior}: p-values of uniform ranks {np.round(p_values, 3)}", flush=True)
    compare_with_nutpie()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
