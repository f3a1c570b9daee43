"""Numerical routines that know no statistical model."""
