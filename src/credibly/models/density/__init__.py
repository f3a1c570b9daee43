"""Densities and distribution functions, from independent observations."""

from credibly.models.density.fit import density, distribution

__all__ = ["density", "distribution"]
