"""Estimators for scikit-learn pipelines and cross-validation, each with a fitted `posterior_`."""

from importlib.util import find_spec

if not find_spec("sklearn"):
    raise ModuleNotFoundError(
        'credibly.estimators needs scikit-learn. Install it with: pip install "credibly[sklearn]"',
        name="sklearn",
    )

from credibly.estimators.additive import GAMClassifier, GAMRegressor
from credibly.estimators.curve import CurveRegressor
from credibly.estimators.density import DensityEstimator
from credibly.estimators.sparse import SparseRegressor

__all__ = ["CurveRegressor", "DensityEstimator", "GAMClassifier", "GAMRegressor", "SparseRegressor"]
