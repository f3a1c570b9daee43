"""Shift models: the delay between two time series, and the center of symmetry of one."""

from credibly.models.shift.fit import align, symmetry_center

__all__ = ["align", "symmetry_center"]
