"""The distances that the theorems use.

A function is represented by its values along the last axis, so an array of draws gives one distance
for each draw. `weights` turn a sum into an integral: pass `post.grid_weights`, or the step of a
uniform grid.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, rel_entr

from credibly._core import Floats, InputError, check_number, raise_for_missing, to_vector
from credibly.posterior import ScalarPosterior
from credibly.theory.number import Number
from credibly.theory.rates import check_loss_exponent


def hellinger(f: ArrayLike, g: ArrayLike, *, weights: ArrayLike = 1.0) -> Any:
    """Return the Hellinger distance (∫ (√f − √g)²)^½, which is at most √2.

    Parameters
    ----------
    f, g
        Density values, broadcastable to (..., point_count).
    weights
        Quadrature weights: a scalar, or an array of shape (point_count,).

    Returns
    -------
    float or ndarray of shape (...)

    Examples
    --------
    >>> round(float(hellinger([1, 0], [0, 1])), 3)
    1.414
    """
    f, g, weights = _broadcast_arguments(f, g, weights, are_densities=True)
    return lq_distance(np.sqrt(f), np.sqrt(g), weights=weights)


def kullback_leibler(f: ArrayLike, g: ArrayLike, *, weights: ArrayLike = 1.0) -> Any:
    """Return the Kullback–Leibler divergence ∫ f log(f / g).

    Parameters
    ----------
    f, g
        Density values, broadcastable to (..., point_count).
    weights
        Quadrature weights: a scalar, or an array of shape (point_count,).

    Returns
    -------
    float or ndarray of shape (...)
        The divergence, which is infinite if `g` is zero where `f` is not.
    """
    f, g, weights = _broadcast_arguments(f, g, weights, are_densities=True)
    return np.sum(rel_entr(f * weights, g * weights), axis=-1)


def lq_distance(f: ArrayLike, g: ArrayLike, *, q: float = 2, weights: ArrayLike = 1.0) -> Any:
    """Return the L^q distance (∫ |f − g|^q)^(1/q).

    Parameters
    ----------
    f, g
        Function values, broadcastable to (..., point_count).
    q
        The exponent, from 1 to infinity inclusive.
    weights
        Quadrature weights: a scalar, or an array of shape (point_count,).

    Returns
    -------
    float or ndarray of shape (...)
    """
    if q == np.inf:
        return sup_distance(f, g)
    f, g, weights = _broadcast_arguments(f, g, weights)
    q = check_number(q, "q", 1, closed=True)
    scale = np.abs(f - g).max(axis=-1, keepdims=True) + 1e-300  # Prevents overflow in the power.
    return scale[..., 0] * np.sum(weights * (np.abs(f - g) / scale) ** q, axis=-1) ** (1 / q)


def sup_distance(f: ArrayLike, g: ArrayLike) -> Any:
    """Return the maximum of |f − g|.

    Parameters
    ----------
    f, g
        Function values, broadcastable to (..., point_count).

    Returns
    -------
    float or ndarray of shape (...)
    """
    f, g, _ = _broadcast_arguments(f, g, 1.0)
    return np.abs(f - g).max(axis=-1)


def dq_distance(f: ArrayLike, g: ArrayLike, *, q: float = 2) -> Any:
    """Return the loss d_q = Σ |fᵢ − gᵢ|^q, with no q-th root.

    Parameters
    ----------
    f, g
        Vectors, broadcastable to (..., length).
    q
        The exponent, with 0 < q ≤ 2.

    Returns
    -------
    float or ndarray of shape (...)
    """
    f, g, _ = _broadcast_arguments(f, g, 1.0)
    return np.sum(np.abs(f - g) ** check_loss_exponent(q), axis=-1)


def total_variation(
    post: ScalarPosterior | ArrayLike, *, mean: float | None = None, sd: float | None = None
) -> Number:
    """Return the total variation distance from a scalar posterior to N(mean, sd²).

    This is the distance in the Bernstein–von Mises theorem.

    Parameters
    ----------
    post
        The posterior of a scalar, or at least 100 draws from it.
    mean, sd
        The parameters of the normal distribution. The defaults are the posterior's mean and sd.

    Returns
    -------
    Number
        The distance. From draws it is a binned estimate, whose `error` is the value expected for
        draws from the normal distribution itself.
    """
    if not isinstance(post, ScalarPosterior):
        raise_for_missing(draws := to_vector(post, "post"), "post")
        post = ScalarPosterior(draws, "draws")
    if post.draws is not None and post.draws < 100:
        raise InputError(f"post has {post.draws} draws. Pass at least 100.")
    mean = check_number(post.mean() if mean is None else mean, "mean", -np.inf)
    sd = check_number(post.sd() if sd is None else sd, "sd")
    bin_count = 4000 if post.draws is None else round(post.draws ** (1 / 3))
    probabilities = np.arange(1, bin_count) / bin_count
    edges = np.union1d(post.quantile(q=probabilities), mean + sd * ndtri(probabilities))
    normal_cdf = ndtr((edges - mean) / sd)
    distance = float(np.abs(np.diff(post.cdf(edges) - normal_cdf, prepend=0, append=0)).sum()) / 2
    if post.draws is None:
        return Number(distance)
    error = np.sqrt(np.diff(normal_cdf, prepend=0, append=1) / (2 * np.pi * post.draws)).sum()
    return Number(distance, "estimate", float(error))


def _broadcast_arguments(
    f: ArrayLike, g: ArrayLike, weights: ArrayLike, *, are_densities: bool = False
) -> tuple[Floats, ...]:
    """Validate `f`, `g` and `weights`, and return them as arrays of one shape."""
    arrays = [np.atleast_1d(np.asarray(argument, np.float64)) for argument in (f, g, weights)]
    for name, values in zip(("f", "g", "weights"), arrays, strict=True):
        if not values.size or not np.isfinite(values).all():
            raise InputError(
                f"{name} must be non-empty and finite, but {np.isfinite(values).sum():,} of its "
                f"{values.size:,} values are finite."
            )
        if (are_densities or name == "weights") and values.min() < 0:
            raise InputError(f"{name} must be non-negative, but its minimum is {values.min():g}.")
    try:
        return np.broadcast_arrays(*arrays)
    except ValueError:
        raise InputError(
            f"f, g and weights have the shapes {', '.join(str(array.shape) for array in arrays)}, "
            "which do not broadcast. Pass values at the same points."
        ) from None
