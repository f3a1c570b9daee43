"""Sparse linear regression with spike-and-slab priors."""

from credibly.models.regression.fit import sparse_regression, sparse_regression_from_statistics

__all__ = ["sparse_regression", "sparse_regression_from_statistics"]
