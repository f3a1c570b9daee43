"""The posterior of an additive model, as joint draws of the coefficients of all terms."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
lazy import pandas as pd

from credibly._core import Floats, Indices
from credibly._core.validation import raise_for_invalid_rows, to_vector
from credibly._numerics.quantiles import compute_quantiles
from credibly._numerics.units import compute_sd
from credibly.design.additive.covariates import Frame
from credibly.design.additive.effects import LinearPart, RandomEffect
from credibly.design.additive.smooths import Smooth
from credibly.inference.mcmc.trace import select_rows
from credibly.likelihoods.families import IDENTITY, LOG, Family, Response
from credibly.posterior.distributions.features import AtomDraws, FeatureSummary
from credibly.posterior.report import FEATURE_COLUMNS
from credibly.spaces.bases.basis import iterate_batches

PREDICTION_DRAW_COUNT = 250  # For the mean of many rows on a nonlinear link.


class ResponseScale(NamedTuple):
    """The user's response is `shift` + `unit` times the fitted one."""

    shift: float = 0.0
    unit: float = 1.0
    weight_unit: float = 1.0
    event: Any = None  # The label that counts as 1, if the response has two labels.

    def get_link_unit(self, family: Family) -> float:
        """Return the user's unit of the predictor."""
        return self.unit if family.link == IDENTITY else 1.0

    def get_link_shift(self, family: Family) -> float:
        """Return what the user's intercept adds to the fitted one."""
        return {IDENTITY: self.shift, LOG: math.log(self.unit)}.get(family.link, 0.0)

    def restore(self, values: Floats) -> Floats:
        return self.shift + self.unit * values


class AdditiveDraws(NamedTuple):
    """The first axis of each array runs over the draws."""

    coefficients: Floats
    group_factors: Sequence[Floats]  # The Cholesky factor of each random effect's covariance.
    serial_sds: Floats
    noise_factors: Floats  # On the sd of the noise.
    atoms: Mapping[int, AtomDraws] = {}  # The local features, by the index of their smooth.

    def take(self, rows: Indices | slice) -> AdditiveDraws:
        return AdditiveDraws(
            self.coefficients[rows],
            [factor[rows] for factor in self.group_factors],
            self.serial_sds[rows],
            self.noise_factors[rows],
            {index: atoms.take(rows) for index, atoms in self.atoms.items()},
        )

    def average(self) -> AdditiveDraws:
        """Return one draw, whose predictor is the posterior mean."""
        return self.take(slice(1))._replace(
            coefficients=self.coefficients.mean(axis=0, keepdims=True),
            atoms={index: atoms.average() for index, atoms in self.atoms.items()},
        )


@dataclass(frozen=True, eq=False)
class AdditivePredictor:
    """The terms, and the position of each one's coefficients, in the same order."""

    linear: LinearPart
    smooths: Sequence[Smooth]
    effects: Sequence[RandomEffect]
    columns: Sequence[slice]

    @property
    def dense_size(self) -> int:
        """The number of coefficients of the linear part and the smooths."""
        return int(self.columns[len(self.smooths)].stop)

    @property
    def effect_columns(self) -> Sequence[slice]:
        return self.columns[1 + len(self.smooths) :][: len(self.effects)]

    def evaluate(
        self, frame: Frame, coefficients: Floats, atoms: Mapping[int, AtomDraws] | None = None
    ) -> Floats:
        """Return the predictor of each draw (rows) in each row of `frame` (columns)."""
        design = np.hstack(
            [self.linear.encode(frame), *(term.encode(frame) for term in self.smooths)]
        )
        predictors: Floats = (design @ coefficients[:, : design.shape[1]].T).T
        for index, draws in (atoms or {}).items():
            smooth = self.smooths[index]
            predictors += smooth.encode(frame, partial(draws.evaluate, smooth.geometry)).T
        for effect, columns in zip(self.effects, self.effect_columns, strict=True):
            matrix = effect.encode(frame)
            used = np.unique(matrix.indices)
            predictors += (matrix[:, used] @ coefficients[:, columns][:, used].T).T
        return predictors

    def compute_new_group_variances(self, frame: Frame, draws: AdditiveDraws) -> Floats:
        """Return the variance of the effects of unseen levels. It broadcasts to the predictors."""
        variances = np.zeros((1, 1))
        for effect, factors in zip(self.effects, draws.group_factors, strict=True):
            if (is_new := effect.grouping.find_codes(frame) < 0).any():
                multipliers = effect.read_multipliers(frame) * is_new[:, None]
                variances = variances + ((multipliers @ factors) ** 2).sum(axis=2)
        return variances


class NoiseModel(NamedTuple):
    """What distributes a new observation about its mean, besides the family."""

    size_column: Hashable | None
    weight_column: Hashable | None
    typical: Response  # One row, whose size and weight apply if those columns are absent.
    # The log of the relative variance, and its coefficients.
    variance_function: tuple[AdditivePredictor, Floats] | None = None
    shape: Floats | None = None  # Equally probable standardized values, in place of normal ones.
    lower_limit: float = -math.inf


@dataclass(frozen=True, eq=False)
class DrawnVector:
    """A vector that is known through independent draws, which are the rows of `values`."""

    values: Floats

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def mean(self) -> Floats:
        return np.asarray(self.values.mean(axis=0))

    def sd(self) -> Floats:
        return compute_sd(self.values, ddof=1)

    def quantile(self, q: float) -> Floats:
        return np.asarray(compute_quantiles(self.values, [q])[0])

    def sample(self, draw_count: int, rng: np.random.Generator) -> Floats:
        return self.values[select_rows(len(self.values), 1, draw_count, rng)]


@dataclass(frozen=True, eq=False)
class AdditiveDistribution:
    """Everything is in the units of the fit, unless a method returns values of the response."""

    predictor: AdditivePredictor
    draws: AdditiveDraws
    undersmoothed: AdditiveDraws
    family: Family
    scale: ResponseScale
    noise: NoiseModel
    is_normal: bool  # Whether the draws are normal, given the hyperparameters and the atoms.
    features: Sequence[FeatureSummary] = ()

    @property
    def link_unit(self) -> float:
        return self.scale.get_link_unit(self.family)

    @cached_property
    def coefficients(self) -> DrawnVector:
        """The parametric coefficients, in the user's units."""
        draws = self.draws.coefficients[:, self.predictor.columns[0]]
        values = self.link_unit * self.predictor.linear.to_user_coefficients(draws)
        values[:, 0] += self.scale.get_link_shift(self.family)
        return DrawnVector(values)

    def tabulate_features(self) -> pd.DataFrame:
        """Return one row for each local feature, in the user's units."""
        rows = []
        listed = (feature for feature in self.features if not feature.is_subordinate)
        for index, kind, probability, quantiles, size, *_ in listed:
            smooth = self.predictor.smooths[index]
            points = smooth.geometry.domain.from_coordinates(quantiles)
            rows.append((smooth.name, kind, probability, *points, self.link_unit * size))
        return pd.DataFrame(rows, columns=["term", *FEATURE_COLUMNS])

    def to_response(self, predictors: Floats) -> Floats:
        return self.scale.restore(self.family.link.inverse(predictors))

    def evaluate_population(self, frame: Frame, draws: AdditiveDraws) -> Floats:
        """Return the link of the mean response, which averages over new groups and serial noise."""
        predictors = self.predictor.evaluate(frame, draws.coefficients, draws.atoms)
        variances = self.predictor.compute_new_group_variances(frame, draws)
        return self._average_normal(predictors, variances + draws.serial_sds[:, None] ** 2)

    def predict(self, frame: Frame) -> Floats:
        """Return the posterior mean of the mean response in each row."""
        draws = self.draws.average()
        if self.family.link != IDENTITY:
            center, draws = draws.coefficients, self.draws.take(slice(PREDICTION_DRAW_COUNT))
            deviations = draws.coefficients - draws.coefficients.mean(axis=0)
            draws = draws._replace(coefficients=center + deviations)
        width = max(len(draws.coefficients), self.predictor.dense_size)
        batches = _split_frame(frame, width)
        means = [self.to_response(self.evaluate_population(b, draws)).mean(axis=0) for b in batches]
        return np.concatenate(means)

    def compute_prediction_quantiles(
        self,
        frame: Frame,
        q: Sequence[float],
        rng: np.random.Generator,
        *,
        has_noise: bool = True,
        noise_sds: Floats | None = None,
    ) -> Floats:
        """Return quantiles (rows) of a new observation or, without noise, of its group's mean."""
        draws, quantiles = self.draws, []
        # Rows share their normal variables, so a row's limits do not depend on the other rows.
        group_normals, serial_normals = rng.standard_normal((2, len(draws.serial_sds), 1))
        noise_seed, serial_sds = rng.integers(2**63), draws.serial_sds[:, None]
        for rows in iterate_batches(len(frame), len(serial_sds)):
            batch = frame.iloc[rows]
            predictors = self.predictor.evaluate(batch, draws.coefficients, draws.atoms)
            variances = self.predictor.compute_new_group_variances(batch, draws)
            predictors += np.sqrt(variances) * group_normals
            if not has_noise:
                means = self.to_response(self._average_normal(predictors, serial_sds**2))
                quantiles.append(compute_quantiles(means, q))
                continue
            response = self.read_response(batch)
            if noise_sds is not None:
                variances = (noise_sds[rows] / self.scale.unit) ** 2 + 1e-300
                response = response._replace(weights=self.family.dispersion / variances)
            means = self.family.link.inverse(predictors + serial_sds * serial_normals)
            y = self._sample_shared_noise(response, means, np.random.default_rng(noise_seed))
            y.sort(axis=0)
            ranks = np.clip(np.ceil(np.multiply(q, len(y) + 1) - 0.5), 1, len(y)).astype(np.intp)
            quantiles.append(np.maximum(self.scale.restore(y[ranks - 1]), self.noise.lower_limit))
        return np.hstack(quantiles)

    def compute_noise_sds(self, frame: Frame) -> Floats:
        """Return the sd of one observation about the mean, in the units of the response."""
        means = (self.predict(frame) - self.scale.shift) / self.scale.unit
        variances = self.family.compute_variances(self.read_response(frame), means)
        variances = variances * self.draws.noise_factors.mean() ** 2
        if self.family.link == IDENTITY:
            groups = self.predictor.compute_new_group_variances(frame, self.draws).mean(axis=0)
            variances = variances + groups + np.mean(self.draws.serial_sds**2)
        return np.asarray(self.scale.unit * np.sqrt(variances))

    def read_response(self, frame: Frame) -> Response:
        """Return the sizes and weights of new rows, with zeros for y."""
        noise = self.noise
        sizes = _read_positive(frame, noise.size_column, float(noise.typical.sizes[0]))
        weight = float(noise.typical.weights[0] / noise.typical.sizes[0]) * self.scale.weight_unit
        weights = sizes * _read_positive(frame, noise.weight_column, weight)
        if noise.variance_function:
            predictor, coefficients = noise.variance_function
            weights /= np.exp(predictor.evaluate(frame, coefficients[None])[0])
        return Response(0 * sizes, sizes, weights / self.scale.weight_unit)

    def sample_noise(self, response: Response, means: Floats, rng: np.random.Generator) -> Floats:
        """Draw independent observations about `means`, at the modal dispersion."""
        if self.noise.shape is None:
            return self.family.sample(response, means, rng)
        sds = np.sqrt(self.family.compute_variances(response, means))
        return np.asarray(means + sds * rng.choice(self.noise.shape, means.shape))

    def _sample_shared_noise(
        self, response: Response, means: Floats, rng: np.random.Generator
    ) -> Floats:
        """Draw an observation for each draw. On the identity link, the rows share their noise."""
        if self.family.link != IDENTITY:
            return self.family.sample(response, means, rng)
        ones = np.ones(1)
        draws = self.sample_noise(Response(ones, ones, ones), np.zeros((16 * len(means), 1)), rng)
        # Every 16th order statistic is a stratified sample, with less Monte Carlo error.
        noise = rng.permutation(np.sort(draws, axis=0)[8::16]) * self.draws.noise_factors[:, None]
        return np.asarray(means + noise / np.sqrt(response.weights))

    def _average_normal(self, predictors: Floats, variances: Floats) -> Floats:
        """Return the link of the mean response, if normal noise is added to each predictor."""
        link = self.family.link
        if link == IDENTITY or not variances.any():
            return predictors
        if link == LOG:
            return predictors + variances / 2
        nodes, weights = hermegauss(15)
        sds, weights = np.sqrt(variances), weights / weights.sum()
        pairs = zip(nodes, weights, strict=True)
        means = sum(weight * link.inverse(predictors + node * sds) for node, weight in pairs)
        return np.asarray(link.forward(np.clip(means, 1e-300, 1 - 1e-16)))


def _split_frame(frame: Frame, width: int) -> Iterator[Frame]:
    return (frame.iloc[rows] for rows in iterate_batches(len(frame), width))


def _read_positive(frame: Frame, column: Hashable | None, default: float) -> Floats:
    if column is None or column not in frame:
        return np.full(len(frame), default)
    values = to_vector(frame[column], name := f"Column {column!r}")
    raise_for_invalid_rows(~(values > 0), values, name, "be positive", "Omit it for a typical row.")
    return values
