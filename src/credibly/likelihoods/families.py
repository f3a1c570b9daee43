"""Distributions of a response, given a predictor of its mean."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import betaln, expit, gammaln, log_wright_bessel, logit
lazy from scipy.optimize import minimize_scalar

from credibly._core import Floats, Indices, InputError, Mask

MAX_LOG_MEAN = 200.0  # Keeps exponentials and their squares finite.
SHAPE_SAMPLE_SIZE = 1000  # The rows, evenly spaced by rank, that estimate a shape parameter.
MIN_DISPERSION = 1e-12


class LinkFunction(NamedTuple):
    name: str
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]


def _compute_bounded_exp(predictor: Floats) -> Floats:
    return np.exp(np.clip(predictor, -MAX_LOG_MEAN, MAX_LOG_MEAN))


IDENTITY = LinkFunction("identity", np.asarray, np.asarray)
LOG = LinkFunction("log", np.log, _compute_bounded_exp)
LOGIT = LinkFunction("logit", logit, expit)


class Response(NamedTuple):
    """One value of each field for each row. A predictor has the rows on its last axis."""

    y: Floats  # Per trial, or per unit of exposure.
    sizes: Floats  # The trials or the exposure.
    weights: Floats  # The sizes times the precision weights.

    def take(self, rows: Indices | slice) -> Response:
        return Response(*(column[rows] for column in self))

    def average_rows(self) -> Response:
        """Return one typical row."""
        means = self.weights @ self.y / self.weights.sum(), self.sizes.mean(), self.weights.mean()
        return Response(*np.array(means)[:, None])


@dataclass(frozen=True)
class Family(ABC):
    """A response with the variance dispersion · V(mean) / weight.

    The log likelihood is a kernel, which depends on the predictor, plus a normalizer.
    """

    dispersion: float = 1.0

    name: ClassVar[str]
    link: ClassVar[LinkFunction] = LOG
    support: ClassVar[str] = "be finite"  # Completes "y must".
    is_discrete: ClassVar[bool] = False
    is_log_concave: ClassVar[bool] = True
    has_fixed_information: ClassVar[bool] = True  # Whether it does not depend on y.

    def find_unsupported(self, totals: Floats, sizes: Floats) -> Mask:
        """Return the mask of the responses, before division by `sizes`, that cannot occur."""
        return np.zeros(len(totals), np.bool_)

    @abstractmethod
    def compute_kernel(self, response: Response, predictor: Floats) -> Floats: ...

    @abstractmethod
    def compute_derivatives(self, response: Response, predictor: Floats) -> tuple[Floats, Floats]:
        """Return the score and the information in the predictor."""

    def compute_bounding_derivatives(
        self, response: Response, predictor: Floats
    ) -> tuple[Floats, Floats]:
        """Return the score, and an information under which a large step is not overrated."""
        return self.compute_derivatives(response, predictor)

    @abstractmethod
    def compute_variances(self, response: Response, means: Floats) -> Floats: ...

    @abstractmethod
    def sample(self, response: Response, means: Floats, rng: np.random.Generator) -> Floats:
        """Draw y, at the sizes and weights of `response`."""

    def compute_log_normalizer(self, response: Response) -> float:
        """Return that of the extended quasi-likelihood (Nelder and Pregibon, 1987)."""
        with np.errstate(divide="ignore"):
            saturated = np.clip(self.link.forward(response.y), -40, 40)
        kernel = float(self.compute_kernel(response, saturated).sum())
        return -kernel - len(saturated) / 2 * math.log(self.dispersion)

    def get_initial_predictor(self, response: Response) -> Floats:
        return np.asarray(self.link.forward((response.y + response.average_rows().y) / 2))

    def estimate(self, response: Response, predictor: Floats, residual_dof: float) -> Family:
        """Return the family with its parameters fitted to the residuals."""
        squares = self.standardize(response, predictor) ** 2
        dispersion = self.dispersion * float(squares.sum()) / residual_dof
        return replace(self, dispersion=max(dispersion, MIN_DISPERSION))

    def standardize(self, response: Response, predictor: Floats) -> Floats:
        """Return the Pearson residuals."""
        means = self.link.inverse(predictor)
        variances = self.compute_variances(response, means) + 1e-300
        return np.asarray((response.y - means) / np.sqrt(variances))

    def compute_dispersion_error(self, response: Response, predictor: Floats) -> float:
        """Return the standard error of the log of the estimated variance."""
        squares = self.standardize(response, predictor) ** 2
        return float(squares.std() / (squares.mean() + 1e-300)) / math.sqrt(len(squares))


@dataclass(frozen=True)
class Gaussian(Family):
    """Its likelihood is quadratic, so an engine integrates its dispersion as a hyperparameter."""

    name = "gaussian"
    link = IDENTITY

    def compute_kernel(self, response: Response, predictor: Floats) -> Floats:
        return response.weights * (response.y - predictor) ** 2 / (-2 * self.dispersion)

    def compute_derivatives(self, response: Response, predictor: Floats) -> tuple[Floats, Floats]:
        weights = response.weights  # An engine has the dispersion 1, and then needs no copy.
        information = weights if self.dispersion == 1 else weights / self.dispersion
        scores = response.y - predictor
        scores *= information
        return scores, information

    def compute_variances(self, response: Response, means: Floats) -> Floats:
        return self.dispersion / response.weights

    def sample(self, response: Response, means: Floats, rng: np.random.Generator) -> Floats:
        return rng.normal(means, np.sqrt(self.compute_variances(response, means)))


@dataclass(frozen=True)
class Student(Family):
    """Noise with a t distribution. The dispersion is its squared scale."""

    dof: float = 4.0

    name = "student"
    link = IDENTITY
    is_log_concave = False

    def compute_kernel(self, response: Response, predictor: Floats) -> Floats:
        return -(self.dof + 1) / 2 * np.log1p(self.standardize(response, predictor) ** 2 / self.dof)

    def compute_derivatives(self, response: Response, predictor: Floats) -> tuple[Floats, Floats]:
        """The information is the expected one, since the observed one can be negative."""
        precisions, residuals = response.weights / self.dispersion, response.y - predictor
        scores = (self.dof + 1) * residuals / (self.dof / precisions + residuals**2)
        return scores, precisions * (self.dof + 1) / (self.dof + 3)

    def compute_bounding_derivatives(
        self, response: Response, predictor: Floats
    ) -> tuple[Floats, Floats]:
        """The information is the weight of iteratively reweighted least squares."""
        residuals = response.y - predictor
        weights = (self.dof + 1) / (self.dof * self.dispersion / response.weights + residuals**2)
        return weights * residuals, weights

    def compute_variances(self, response: Response, means: Floats) -> Floats:
        """Return the squared scale, since the variance may be infinite."""
        return self.dispersion / response.weights

    def sample(self, response: Response, means: Floats, rng: np.random.Generator) -> Floats:
        scales = np.sqrt(self.compute_variances(response, means))
        return means + scales * rng.standard_t(self.dof, means.shape)

    def compute_log_normalizer(self, response: Response) -> float:
        log_scale = math.log(self.dof * self.dispersion) / 2
        return -len(response.y) * (float(betaln(self.dof / 2, 0.5)) + log_scale)

    def get_initial_predictor(self, response: Response) -> Floats:
        return np.full(len(response.y), np.median(response.y))

    def estimate(self, response: Response, predictor: Floats, residual_dof: float) -> Family:
        """Maximize the likelihood, under a Gamma(2, 0.1) prior on dof (Juárez and Steel, 2010)."""
        squares = response.weights * (response.y - predictor) ** 2 * len(predictor) / residual_dof
        squares = squares[_select_by_rank(squares)]
        ones = np.ones(len(squares))
        residuals = Response(np.sqrt(squares), ones, ones)

        def fit_scale(log_dof: float) -> Student:
            dof, dispersion = math.exp(log_dof), float(np.median(squares)) + MIN_DISPERSION
            for _ in range(20):  # The accelerated EM of Kent, Tyler and Vardi (1994).
                weights = 1 / (dof + squares / dispersion)
                dispersion = float(weights @ squares / weights.sum()) + MIN_DISPERSION
            return replace(self, dispersion=dispersion, dof=dof)

        def compute_log_posterior(log_dof: float) -> float:
            family = fit_scale(log_dof)
            kernel = float(family.compute_kernel(residuals, 0 * ones).sum())
            return kernel + family.compute_log_normalizer(residuals) + 2 * log_dof - family.dof / 10

        return fit_scale(_maximize(compute_log_posterior, math.log(1.5), math.log(100)))

    def compute_dispersion_error(self, response: Response, predictor: Floats) -> float:
        return math.sqrt(2 * (self.dof + 3) / self.dof / len(predictor))


@dataclass(frozen=True)
class CountFamily(Family):
    """A distribution without a dispersion. It gets one only if the residuals show that it must."""

    is_discrete = True

    def find_unsupported(self, totals: Floats, sizes: Floats) -> Mask:
        return np.asarray((totals < 0) | (np.abs(totals - np.rint(totals)) > 1e-8))

    def _get_square_precisions(self, response: Response, means: Floats) -> Floats:
        """Return the inverse variance of each squared Pearson residual, under the model."""
        counts = response.sizes * means
        return counts / (2 * counts + 1)

    def estimate(self, response: Response, predictor: Floats, residual_dof: float) -> Family:
        """The estimate is phased in between 2 and 4 standard errors above 1."""
        precisions = self._get_square_precisions(response, self.link.inverse(predictor))
        unweighted = response._replace(weights=response.sizes)
        squares = replace(self, dispersion=1.0).standardize(unweighted, predictor) ** 2
        total = float(precisions.sum()) + 1e-300
        excess = float(precisions @ squares) / total * len(squares) / residual_dof - 1
        return replace(self, dispersion=1 + excess * np.interp(excess * total**0.5, [2, 4], [0, 1]))

    def compute_dispersion_error(self, response: Response, predictor: Floats) -> float:
        return 0.0 if self.dispersion == 1 else math.sqrt(2 / len(predictor))


@dataclass(frozen=True)
class BinomialFamily(CountFamily):
    name = "binomial"
    link = LOGIT
    support = "be a whole number from 0 to the number of trials"

    def find_unsupported(self, totals: Floats, sizes: Floats) -> Mask:
        return super().find_unsupported(totals, sizes) | (totals > sizes)

    def compute_kernel(self, response: Response, predictor: Floats) -> Floats:
        softplus = np.maximum(predictor, 0) + np.log(1 + np.exp(-np.abs(predictor)))
        return np.asarray(response.weights / self.dispersion * (response.y * predictor - softplus))

    def compute_derivatives(self, response: Response, predictor: Floats) -> tuple[Floats, Floats]:
        weights, means = response.weights / self.dispersion, expit(predictor)
        return weights * (response.y - means), weights * means * (1 - means)

    def compute_variances(self, response: Response, means: Floats) -> Floats:
        dispersions = np.minimum(self.dispersion, response.sizes)
        return np.asarray(dispersions * means * (1 - means) / response.weights)

    def sample(self, response: Response, means: Floats, rng: np.random.Generator) -> Floats:
        if self.dispersion > 1:  # The beta-binomial distribution of that variance.
            total = np.maximum(response.sizes - self.dispersion, 0.01) / (self.dispersion - 1)
            means = rng.beta(total * means + 1e-12, total * (1 - means) + 1e-12)
        return rng.binomial(response.sizes.astype(np.int64), means) / response.sizes

    def estimate(self, response: Response, predictor: Floats, residual_dof: float) -> Family:
        if response.sizes.max() == 1:  # One trial cannot be overdispersed.
            return self
        return super().estimate(response, predictor, residual_dof)

    def _get_square_precisions(self, response: Response, means: Floats) -> Floats:
        return (response.sizes > 1) * super()._get_square_precisions(response, means * (1 - means))


@dataclass(frozen=True)
class Poisson(CountFamily):
    name = "poisson"
    support = "be a whole number, 0 or more"

    def compute_kernel(self, response: Response, predictor: Floats) -> Floats:
        kernel = response.y * predictor - _compute_bounded_exp(predictor)
        return response.weights / self.dispersion * kernel

    def compute_derivatives(self, response: Response, predictor: Floats) -> tuple[Floats, Floats]:
        weights, means = response.weights / self.dispersion, _compute_bounded_exp(predictor)
        return weights * (response.y - means), weights * means

    def compute_variances(self, response: Response, means: Floats) -> Floats:
        return self.dispersion * means / response.weights

    def sample(self, response: Response, means: Floats, rng: np.random.Generator) -> Floats:
        counts = response.sizes * means
        if (excess := self.dispersion - 1) > 0:  # The negative binomial of that variance.
            counts = rng.gamma(counts / excess, excess)
        return _sample_poisson(counts, rng) / response.sizes


@dataclass(frozen=True)
class NegativeBinomial(CountFamily):
    """A count of mean m has the variance m + dispersion · m²."""

    name = "negative_binomial"
    support = Poisson.support
    has_fixed_information = False

    def compute_kernel(self, response: Response, predictor: Floats) -> Floats:
        rates = self.dispersion * response.sizes
        log_terms = np.log1p(rates * _compute_bounded_exp(predictor))
        return response.weights * (response.y * predictor - (response.y + 1 / rates) * log_terms)

    def compute_derivatives(self, response: Response, predictor: Floats) -> tuple[Floats, Floats]:
        rates, means = self.dispersion * response.sizes, _compute_bounded_exp(predictor)
        weights = response.weights / (1 + rates * means)
        information = weights * means * (1 + rates * response.y) / (1 + rates * means)
        return weights * (response.y - means), information

    def compute_variances(self, response: Response, means: Floats) -> Floats:
        return means * (1 + self.dispersion * response.sizes * means) / response.weights

    def sample(self, response: Response, means: Floats, rng: np.random.Generator) -> Floats:
        counts = rng.gamma(1 / self.dispersion, self.dispersion * response.sizes * means)
        return _sample_poisson(counts, rng) / response.sizes

    def compute_log_normalizer(self, response: Response) -> float:
        counts, shape = response.y * response.sizes, 1 / self.dispersion
        terms = gammaln(counts + shape) - gammaln(shape) - counts * math.log(shape)
        return float(response.weights / response.sizes @ terms)

    def estimate(self, response: Response, predictor: Floats, residual_dof: float) -> Family:
        """Maximize the likelihood, adjusted for the fitted mean (Cox and Reid, 1987)."""
        rows = _select_by_rank(response.y + 1e-9 * predictor, 20 * SHAPE_SAMPLE_SIZE)
        dof = (1 - residual_dof / len(predictor)) * len(rows)
        sample, predictor = response.take(rows), predictor[rows]

        def compute_log_likelihood(log_dispersion: float) -> float:
            family = replace(self, dispersion=math.exp(log_dispersion))
            information = float(family.compute_derivatives(sample, predictor)[1].mean())
            kernel = float(family.compute_kernel(sample, predictor).sum())
            return kernel + family.compute_log_normalizer(sample) - dof / 2 * math.log(information)

        lowest = math.log(1e-3 / (1 + float((sample.y * sample.sizes).mean())))
        return replace(self, dispersion=math.exp(_maximize(compute_log_likelihood, lowest, 7)))

    def compute_dispersion_error(self, response: Response, predictor: Floats) -> float:
        return math.sqrt(2 / len(predictor))


@dataclass(frozen=True)
class Gamma(Family):
    name = "gamma"
    support = "be above 0"
    has_fixed_information = False

    def find_unsupported(self, totals: Floats, sizes: Floats) -> Mask:
        return totals <= 0

    def compute_kernel(self, response: Response, predictor: Floats) -> Floats:
        ratios = response.y * _compute_bounded_exp(-predictor)
        return response.weights / -self.dispersion * (ratios + predictor)

    def compute_derivatives(self, response: Response, predictor: Floats) -> tuple[Floats, Floats]:
        weights = response.weights / self.dispersion
        information = weights * response.y * _compute_bounded_exp(-predictor)
        return information - weights, information

    def compute_variances(self, response: Response, means: Floats) -> Floats:
        return self.dispersion * means**2 / response.weights

    def sample(self, response: Response, means: Floats, rng: np.random.Generator) -> Floats:
        shapes = response.weights / self.dispersion
        return rng.gamma(shapes, means / shapes) + 1e-300


@dataclass(frozen=True)
class Tweedie(Family):
    """A Poisson sum of gamma variables, which can be 0. V is mean^power, for 1 < power < 2."""

    power: float = 1.5

    name = "tweedie"
    support = "be 0 or more"
    has_fixed_information = False

    def find_unsupported(self, totals: Floats, sizes: Floats) -> Mask:
        return totals < 0

    def _split_kernel(self, response: Response, predictor: Floats) -> tuple[Floats, Floats]:
        """Return y · mean^(1 − power) and mean^(2 − power), times weight / dispersion."""
        factors = _compute_bounded_exp((1 - self.power) * predictor)
        factors = factors * (response.weights / self.dispersion)
        return factors * response.y, factors * _compute_bounded_exp(predictor)

    def compute_kernel(self, response: Response, predictor: Floats) -> Floats:
        observed, expected = self._split_kernel(response, predictor)
        return observed / (1 - self.power) - expected / (2 - self.power)

    def compute_derivatives(self, response: Response, predictor: Floats) -> tuple[Floats, Floats]:
        observed, expected = self._split_kernel(response, predictor)
        return observed - expected, (self.power - 1) * observed + (2 - self.power) * expected

    def compute_variances(self, response: Response, means: Floats) -> Floats:
        return np.asarray(self.dispersion * means**self.power / response.weights)

    def sample(self, response: Response, means: Floats, rng: np.random.Generator) -> Floats:
        rates = means**2 / self.compute_variances(response, means) / (2 - self.power)
        shape = (2 - self.power) / (self.power - 1)
        return rng.gamma(shape * _sample_poisson(rates, rng), means / (shape * rates))

    def compute_log_normalizer(self, response: Response) -> float:
        """Sum the series of Dunn and Smyth (2005), which is Wright's generalized Bessel function.

        Where it has many terms, the saddlepoint approximation is accurate instead.
        """
        y, _, weights = response.take(np.flatnonzero(response.y))
        power, dispersions = self.power, self.dispersion / weights
        shape = (2 - power) / (power - 1)
        counts = y ** (2 - power) / ((2 - power) * dispersions)
        logs = counts / (power - 1) - np.log(2 * math.pi * dispersions * y**power) / 2
        is_few = counts < 10
        arguments = counts[is_few] ** (1 + shape) * shape**shape
        logs[is_few] = log_wright_bessel(shape, 0, arguments + 1e-300) - np.log(y[is_few])
        return float(logs.sum())

    def estimate(self, response: Response, predictor: Floats, residual_dof: float) -> Family:
        """The dispersion is Pearson's estimate, and the power maximizes the likelihood."""
        rows = _select_by_rank(response.y + 1e-9 * predictor)
        sample = response.take(rows)

        def fit_dispersion(power: float) -> Family:
            return Family.estimate(replace(self, power=power), response, predictor, residual_dof)

        def compute_log_likelihood(power: float) -> float:
            family = fit_dispersion(power)
            kernel = float(family.compute_kernel(sample, predictor[rows]).sum())
            return kernel + family.compute_log_normalizer(sample)

        return fit_dispersion(_maximize(compute_log_likelihood, 1.1, 1.95))


FAMILIES: dict[str, Family] = {
    family.name: family()
    for family in (Gaussian, Student, BinomialFamily, Poisson, NegativeBinomial, Gamma, Tweedie)
}


def get_family(name: object) -> Family:
    """Return the family of that name, in any letter case and with hyphens or spaces."""
    key = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    if key not in FAMILIES:
        raise InputError(f"family must be one of {', '.join(FAMILIES)}, but it is {name!r}.")
    return FAMILIES[key]


def _select_by_rank(keys: Floats, max_count: int = SHAPE_SAMPLE_SIZE) -> Indices:
    """Return a systematic sample of rows that does not depend on their order."""
    count = min(len(keys), max_count)
    return np.argsort(keys)[((np.arange(count) + 0.5) * len(keys) / count).astype(np.intp)]


def _maximize(function: Callable[[float], float], low: float, high: float) -> float:
    options: Any = {"xatol": 0.003}
    return float(minimize_scalar(lambda x: -function(x), bounds=(low, high), options=options).x)


def _sample_poisson(means: Floats, rng: np.random.Generator) -> Floats:
    """Draw counts. Beyond 10¹⁵, near which NumPy refuses, the noise is negligible."""
    return np.where(means < 1e15, rng.poisson(np.minimum(means, 1e15)), means)
