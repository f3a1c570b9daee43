"""Processes on a space whose variances are a function of the Laplacian's eigenvalues."""

from collections.abc import Callable

import numpy as np

from credibly._core import Floats, InputError
from credibly.priors.base import Expansion, WhiteNoiseRemainder
from credibly.priors.eigenvalues import CovarianceEigenvalues
from credibly.spaces import Space
from credibly.spaces.sphere_product import SphereProduct

# Of the derivatives on a circle, per radian, for which the remainder has a variance.
MAX_DERIVATIVE_ORDER = 6


def expand_spectrum(
    space: Space,
    basis_size: int,
    spectrum: Callable[[Floats], Floats],
    equalize_components: bool,
    has_remainder: bool = True,
) -> Expansion:
    """Expand the process whose variances are `spectrum(eigenvalues)`.

    With `equalize_components`, every connected component gets the mean variance of the largest.
    Otherwise an isolated vertex would have thousands of times the variance of the others.
    """
    values, basis, components, volumes = space.get_eigenpairs(basis_size)
    variances = spectrum(values)
    if equalize_components and components is not None and volumes is not None:
        means = np.bincount(components, variances) / volumes
        variances = variances * means[volumes.argmax()] / means[components]
    if not has_remainder or len(values) >= space.size:
        return Expansion(basis, np.sqrt(variances))
    # By Weyl's law, the number of eigenvalues up to λ grows as λ^(d / 2).
    counts = np.geomspace(len(values), min(space.size, 1e12 * len(values)), 1500)
    ranks = np.sqrt(counts[1:] * counts[:-1])
    # Of the last eigenspace.
    middle_rank = len(values) - np.count_nonzero(values == values[-1]) / 2
    extrapolated = values[-1] * (ranks / middle_rank) ** (2 / space.dimension)
    remainder_variances = spectrum(extrapolated)
    contributions = (
        np.diff(counts)
        * np.where(remainder_variances > 1e-40, remainder_variances, 0)
        / space.volume
    )
    sums = contributions @ (extrapolated[:, None] / space.spectral_gap) ** np.arange(
        MAX_DERIVATIVE_ORDER + 1
    )
    return Expansion(basis, np.sqrt(variances), WhiteNoiseRemainder(tuple(sums.tolist())))


def compute_spectral_eigenvalues(
    space: Space, basis_size: int, log_spectrum: Callable[[Floats], Floats]
) -> CovarianceEigenvalues:
    if space.size > space.prior_basis_size and not isinstance(space, SphereProduct):
        raise InputError(
            f"This needs every eigenvalue, and {space} has over {Space.max_basis_size:,}. Use a "
            "coarser one, or a prior with few terms."
        )
    values = space.get_eigenpairs(max(basis_size, space.prior_basis_size)).values
    if not isinstance(space, SphereProduct):
        return CovarianceEigenvalues(log_spectrum(values), np.ones(len(values)))
    return CovarianceEigenvalues.from_formula(
        lambda ranks: log_spectrum(space.approximate_eigenvalues(ranks - 0.5)),
        basis_size,
        log_spectrum(values),
    )
