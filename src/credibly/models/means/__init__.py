"""Sparse means: the non-zero effects among many noisy estimates."""

from credibly.models.means.comparison import compare_means
from credibly.models.means.fit import sparse_means

__all__ = ["compare_means", "sparse_means"]
