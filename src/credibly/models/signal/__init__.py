"""Denoising of an evenly sampled signal with jumps and spikes."""

from credibly.models.signal.fit import denoise

__all__ = ["denoise"]
