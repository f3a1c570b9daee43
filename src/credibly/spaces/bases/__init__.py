"""Finite families of functions."""
