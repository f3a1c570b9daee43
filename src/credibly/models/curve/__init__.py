"""Estimation of a function from noisy values at points, or from noisy basis coefficients."""

from credibly.models.curve.fit import curve
from credibly.models.curve.white_noise import white_noise

__all__ = ["curve", "white_noise"]
