"""Vectorised root finding for monotone functions, and scalar minimisation."""

from collections.abc import Callable

import numpy as np
lazy from scipy.optimize import minimize_scalar

from credibly._core import Floats, Indices

Equations = Callable[[Floats, Indices], tuple[Floats, Floats]]


def solve_increasing(
    equations: Equations, low: Floats, high: Floats, start: Floats, tolerance: float = 1e-8
) -> Floats:
    """Return the roots of increasing functions, by Newton's method safeguarded with brackets.

    `equations(t, indices)` returns the values and slopes at `t` of the functions with those
    indices. One more step follows a residual below `tolerance`, which leaves an error of about
    its square.
    """
    roots = np.empty(len(start))
    indices = np.arange(len(start))
    t = np.clip(start, low, high)
    last_step = high - low
    while indices.size:
        value, slope = equations(t, indices)
        low, high = np.where(value < 0, t, low), np.where(value < 0, high, t)
        middle = low + (high - low) / 2
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            newton = t - value / slope
        inside = (low <= newton) & (newton <= high)
        unconverged = (np.abs(value) > tolerance) & (low < middle) & (middle < high) & (newton != t)
        roots[indices] = np.where(inside, newton, t)
        # Bisecting whenever a step fails to shrink guarantees termination.
        next_t = np.where(inside & (np.abs(newton - t) < 0.7 * last_step), newton, middle)
        last_step = np.abs(next_t - t)[unconverged]
        indices, t, low, high = (
            indices[unconverged],
            next_t[unconverged],
            low[unconverged],
            high[unconverged],
        )
    return roots


def minimize_on_interval(loss: Callable[[float], float], low: float, high: float) -> float:
    """Return the minimiser of a function whose local minima are at least 1 apart."""

    grid = np.arange(low, high + 1, 1.0)
    losses = [loss(point) for point in grid]
    grid_minimizer = grid[np.argmin(losses)]
    bounds = (max(grid_minimizer - 1, low), grid_minimizer + 1)
    result = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-4})
    return float(result.x if result.fun < min(losses) else grid_minimizer)
