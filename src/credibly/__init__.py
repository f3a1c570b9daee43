"""Fast Bayesian nonparametrics, with intervals that cover."""

# Each name is imported at its first use. `estimators` needs an extra, so `__all__` omits it.
lazy from credibly import estimators as estimators
lazy from credibly import priors, spaces, study, theory
lazy from credibly._core.errors import ConvergenceError, InputError, MissingValueWarning
lazy from credibly.models.additive import fit_gam
lazy from credibly.models.curve import curve, white_noise
lazy from credibly.models.density import density, distribution
lazy from credibly.models.means import compare_means, sparse_means
lazy from credibly.models.regression import sparse_regression, sparse_regression_from_statistics
lazy from credibly.models.shift import align, symmetry_center
lazy from credibly.models.signal import denoise
lazy from credibly.models.survival import cox
lazy from credibly.posterior import (
    CoxPosterior,
    CurvePosterior,
    DensityPosterior,
    DistributionPosterior,
    FunctionPosterior,
    GAMPosterior,
    MeansPosterior,
    RegressionPosterior,
    ScalarPosterior,
    SequencePosterior,
    ShiftPosterior,
    SparsePosterior,
    SpatialDensityPosterior,
)

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "CoxPosterior",
    "CurvePosterior",
    "DensityPosterior",
    "DistributionPosterior",
    "FunctionPosterior",
    "GAMPosterior",
    "InputError",
    "MeansPosterior",
    "MissingValueWarning",
    "RegressionPosterior",
    "ScalarPosterior",
    "SequencePosterior",
    "ShiftPosterior",
    "SparsePosterior",
    "SpatialDensityPosterior",
    "align",
    "compare_means",
    "cox",
    "curve",
    "denoise",
    "density",
    "distribution",
    "fit_gam",
    "priors",
    "spaces",
    "sparse_means",
    "sparse_regression",
    "sparse_regression_from_statistics",
    "study",
    "symmetry_center",
    "theory",
    "white_noise",
]
