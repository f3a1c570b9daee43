"""Gaussian process priors."""

from abc import abstractmethod
from typing import Any, Self, TypeGuard

import numpy as np
from scipy.special import softmax

from credibly._core import (
    Floats,
    InputError,
    Seed,
    check_draw_count,
    check_output_size,
    limit_blas_threads,
)
from credibly.priors.base import BasisOptions, Expansion, FunctionPrior
from credibly.priors.eigenvalues import CovarianceEigenvalues, Function, Projection
from credibly.spaces import Domain, Space
from credibly.spaces.bases.basis import LinearMapBasis, evaluate_expansion
from credibly.spaces.interval import UNIT_INTERVAL

MAX_BASIS_SIZE = 4096  # The Gram matrix of a basis this large takes seconds to decompose.


class GaussianPrior(FunctionPrior):
    """A centred Gaussian process times `scale`, or a mixture of those over hyperparameters.

    `expand` returns the process at scale 1.
    """

    @abstractmethod
    def _compute_covariance(self, s: Floats, t: Floats, length: float) -> Floats:
        """Return the covariance at scale 1 between coordinates `s` (rows) and `t` (columns)."""

    @abstractmethod
    def compute_eigenvalues(
        self, unpooled_count: int, space: Space | None = None
    ) -> CovarianceEigenvalues:
        """Return the variances of the coefficients, once every hyperparameter is fixed."""

    @abstractmethod
    def project(self, function: Function, space: Space | None = None) -> Projection:
        """Return the coefficients of `function`, in the order of `compute_eigenvalues`."""

    def diagonalize(self, basis_size: int, space: Space | None = None) -> tuple[Expansion, Floats]:
        """Return the Karhunen–Loève expansion, and the L² norms of its orthogonal functions.

        The functions are in order of decreasing variance, and each is positive at 1.
        """
        if basis_size > 256:
            raise InputError(
                f"The basis of {type(self).__name__} is computed numerically, for up to 256 "
                f"coefficients, but there are {basis_size:,}. Pass fewer, or use Series."
            )
        expansion = self.expand(BasisOptions(max(4 * basis_size, 256)))
        nodes, weights = np.polynomial.legendre.leggauss(4)
        cell_count = max(4 * basis_size, len(expansion.sds))
        coordinates = (np.arange(cell_count)[:, None] + (nodes + 1) / 2).ravel() / cell_count
        values = expansion.basis.evaluate(coordinates) * expansion.sds
        weighted = np.sqrt(np.tile(weights / 2, cell_count) / cell_count)[:, None] * values
        _, norms, rotation = np.linalg.svd(np.linalg.qr(weighted, mode="r"))
        matrix = (expansion.sds * rotation).T
        matrix *= np.where(expansion.basis.evaluate(np.ones(1)) @ matrix < 0, -1, 1)
        basis = LinearMapBasis(expansion.basis, matrix)
        return Expansion(basis, np.ones(len(norms)), expansion.remainder), norms

    def covariance(self, s: Any, t: Any = None, *, space: Domain = UNIT_INTERVAL) -> Floats:
        """Compute the prior covariance between the points `s` and `t`, which defaults to `s`.

        An estimated scale is taken as 1, and any other estimated hyperparameter is averaged over
        its prior.

        Returns
        -------
        ndarray of shape (len(s), len(t))
        """
        rows = space.to_coordinates(s, "s")
        columns = rows if t is None else space.to_coordinates(t, "t")
        check_output_size(len(rows), len(columns), "rows")
        priors, probabilities, options = self._get_mixture(space)
        covariances = (
            prior.expand(options).compute_covariance(rows, columns)
            if options.space
            else prior._compute_covariance(rows, columns, space.volume)
            for prior in priors
        )
        total = sum(p * matrix for p, matrix in zip(probabilities, covariances, strict=True))
        return np.asarray((self.scale or 1) ** 2 * total)

    @limit_blas_threads()
    def sample(
        self, at: Any = None, *, draws: int = 1000, rng: Seed = None, space: Domain = UNIT_INTERVAL
    ) -> Floats:
        if at is None and isinstance(space, Space):
            at = space.quadrature()[0]
        coordinates = np.linspace(0, 1, 257) if at is None else space.to_coordinates(at, "at")
        paths = np.empty((check_draw_count(draws, len(coordinates)), len(coordinates)))
        rng = np.random.default_rng(rng)
        priors, probabilities, options = self._get_mixture(space)
        options = options if options.space else options._replace(basis_size=128)
        assignments = rng.choice(len(priors), draws, p=probabilities)
        for index in np.unique(assignments):
            rows = np.flatnonzero(assignments == index)
            expansion = priors[index].expand(options)
            coefficients = expansion.sds * rng.standard_normal((len(rows), len(expansion.sds)))
            paths[rows] = evaluate_expansion(expansion.basis, coordinates, coefficients)
            if expansion.remainder:
                paths[rows] += expansion.remainder.sample(coordinates, 0, len(rows), rng)
        return (self.scale or 1) * paths

    def _get_mixture(self, domain: Domain) -> tuple[tuple[Self, ...], Floats, BasisOptions]:
        """Return the fixed priors, their probabilities, and the options to expand them with."""
        domain = self.get_prior_domain(domain)
        default_size = domain.prior_basis_size if isinstance(domain, Space) else 1024
        options = BasisOptions(self.get_exact_basis_size(domain) or default_size, domain)
        priors, log_weights = zip(*self.get_hyperparameter_grid(options), strict=True)
        return priors, softmax(np.array(log_weights)), options


def is_gaussian_process(prior: object) -> TypeGuard[GaussianPrior]:
    """Return whether the conjugate engine can fit `prior`."""
    return isinstance(prior, GaussianPrior) and prior.is_gaussian


def check_basis_size(basis_size: int, prior: FunctionPrior, hint: str) -> None:
    if basis_size > MAX_BASIS_SIZE:
        raise InputError(
            f"{prior} needs {basis_size:,} terms; the limit is {MAX_BASIS_SIZE:,}. {hint}"
        )
