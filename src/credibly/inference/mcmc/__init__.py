"""Markov chain Monte Carlo: samplers, traces and convergence diagnostics."""
