"""Spike-and-slab inference for independent normal observations."""
