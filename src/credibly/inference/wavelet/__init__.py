"""Coefficient-wise inference in orthonormal bases, and cycle spinning (averaging over shifts)."""
