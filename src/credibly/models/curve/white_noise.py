"""The Gaussian white noise model, in the orthonormal basis of the prior."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import (
    Floats,
    InputError,
    Seed,
    check_number,
    check_type,
    derive_seed,
    format_count,
    limit_blas_threads,
    to_vector,
    warn_missing,
)
from credibly.inference.wavelet.coefficients import CoefficientDistribution
from credibly.inference.wavelet.series import SeriesDistribution
from credibly.models.curve.gaussian_sequence import GaussianCoefficients
from credibly.models.curve.simulation import SequenceSimulator
from credibly.posterior import FitInfo, FitReport, ReportEntry, SequencePosterior
from credibly.posterior.distributions.process import ProcessDistribution
from credibly.priors import FunctionPrior, ProductPrior
from credibly.priors.eigenvalues import Function
from credibly.priors.gaussian import is_gaussian_process
from credibly.spaces import Space
from credibly.spaces.interval import UNIT_INTERVAL

MIN_PRODUCT_BASIS_SIZE = 64  # Unobserved coefficients keep their prior distribution.


@limit_blas_threads()
def white_noise(
    coefficients: ArrayLike,
    n: float,
    *,
    prior: FunctionPrior,
    space: Space | None = None,
    rng: Seed = None,
) -> SequencePosterior:
    """Return the posterior of f from its noisy coefficients Xₖ = fₖ + N(0, 1 / n).

    Parameters
    ----------
    coefficients
        X₁, X₂, …, shape `(coefficient_count,)`, in the prior's orthonormal basis: cosines for a
        series, wavelets from coarse to fine, and otherwise its Karhunen–Loève basis. A missing
        coefficient keeps its prior distribution.
    n
        The precision of each coefficient.
    prior
        The prior on f. It is used exactly as defined, with no unpenalized intercept or slope.
    space
        The domain of f; the default is [0, 1]. On a space, `coefficients` are those of
        `space.eigenfunctions`, in order.
    rng
        The seed of the draws that `band`, `functional` and the credible sets use.

    Returns
    -------
    SequencePosterior
        The posterior of f and of its coefficients.

    Examples
    --------
    >>> from credibly.priors import Series
    >>> post = white_noise([2.0, 1.0], n=1, prior=Series(smoothness=0.5, scale=1))
    >>> post.coefficients()
    array([1. , 0.2])
    """
    check_type(prior, "prior", FunctionPrior, "cr.priors.Series(1)")
    observed = to_vector(coefficients, "coefficients")
    n = check_number(n, "n")
    if np.isnan(observed).all():
        raise InputError(
            f"coefficients has no observed value (length: {len(observed):,}). Pass at least one "
            "that is not missing."
        )
    warn_missing(int(np.isnan(observed).sum()), len(observed))
    title = f"White noise: {format_count(len(observed), 'coefficient')}, n = {n:g}"
    check_type(space, "space", Space | None, "cr.spaces.Sphere()")
    if space:
        # These raise if the prior is for an interval, or the space has too few eigenfunctions.
        prior.get_prior_domain(space)
        space.eigenvalues(len(observed))
        title += f", on {space}"
    fit = (
        GaussianCoefficients(observed, n, prior, space)
        if is_gaussian_process(prior)
        else ProductCoefficients(observed, n, cast(ProductPrior, prior))
    )
    simulator = SequenceSimulator(fit, n, partial(white_noise, prior=prior, space=space))
    info = FitInfo(FitReport(title, [fit.report_entry]), seed=derive_seed(rng), simulator=simulator)
    domain = space or UNIT_INTERVAL
    distribution = ProcessDistribution(fit.build_function_distribution(), domain, domain)
    return SequencePosterior(info, distribution, domain, fit)


class ProductCoefficients:
    """The posterior of the observed coefficients under a product prior.

    It implements `ObservedCoefficients`. The series is padded with missing coefficients, to a
    length that is a power of 2.
    """

    def __init__(self, observed: Floats, precision: float, prior: ProductPrior) -> None:
        self._observed_count = len(observed)
        self._basis_size = max(MIN_PRODUCT_BASIS_SIZE, 1 << (len(observed) - 1).bit_length())
        self._posterior = CoefficientDistribution.from_observations(
            prior, self._pad_coefficients(observed, np.nan), 1 / math.sqrt(precision)
        )
        self.regularity = self._posterior.fixed_prior.regularity
        description = self.build_function_distribution().describe_prior()
        text = f"Prior: {description}, truncated at {self._basis_size:,} terms."
        self.report_entry = ReportEntry("prior", text, self._posterior.fixed_prior)

    def build_function_distribution(self) -> SeriesDistribution:
        """Return the posterior of f."""
        return SeriesDistribution(self._posterior, is_sampled=False)

    def get_observed(self) -> Floats:
        return self._posterior.observed[: self._observed_count]

    def mean(self) -> Floats:
        return np.asarray(self._posterior.moments[0, : self._observed_count])

    def sample_batches(self, draw_count: int, rng: np.random.Generator) -> Iterator[Floats]:
        return (
            batch[:, : self._observed_count]
            for batch in self._posterior.sample_batches(draw_count, rng)
        )

    def project_function(self, function: Function) -> Floats:
        """Return the coefficients of `function`, by the midpoint rule on at least 2¹⁵ nodes."""
        node_count = max(16 * self._basis_size, 2**15)
        values = np.broadcast_to(
            np.asarray(function((np.arange(node_count) + 0.5) / node_count), float), node_count
        )
        return self._posterior.fixed_prior.transform.project(values, self._basis_size)[
            : self._observed_count
        ]

    def compute_envelope(self, centers: Floats, half_widths: Floats, at: Any) -> Floats:
        coordinates = UNIT_INTERVAL.to_coordinates(at, "at")
        transform = self._posterior.fixed_prior.transform
        envelope = transform.sum_abs_terms(self._pad_coefficients(half_widths), coordinates, 1)
        return np.array(
            [transform.evaluate(self._pad_coefficients(centers), coordinates), envelope]
        )

    def _pad_coefficients(self, values: Floats, fill_value: float = 0.0) -> Floats:
        return np.pad(values, (0, self._basis_size - len(values)), constant_values=fill_value)
