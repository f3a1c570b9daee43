"""Engines that combine a prior with sufficient statistics. None knows a model."""
