"""Generalized additive models."""

from credibly.models.additive.fit import fit_gam

__all__ = ["fit_gam"]
