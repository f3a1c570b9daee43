"""The terms of an additive model on its data, before the basis sizes are selected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from credibly._core import Floats, InputError
from credibly._core.matrices import list_dependent_columns
from credibly.design.additive.blocks import DesignBlock
from credibly.design.additive.covariates import Grouping, SmoothSpecification
from credibly.design.additive.effects import LinearPart, RandomEffect
from credibly.design.additive.geometry import build_geometry
from credibly.design.additive.smooths import Level, SmoothBuilder, evaluate_monomial
from credibly.design.smooth import VAGUE_PRIOR_SD
from credibly.likelihoods.families import IDENTITY
from credibly.models.additive.data import AdditiveData

FLAT_PRIOR_SD = 1e3  # On the identity link, in sds of the response.
MAX_BY_LEVEL_COUNT = 50
# With more rows, coordinates are stored in single precision, which is ample for binning them.
MAX_DOUBLE_PRECISION_ROW_COUNT = 2**19


class BuiltEffect(NamedTuple):
    term: RandomEffect
    block: DesignBlock


@dataclass(frozen=True, eq=False)
class ModelTerms:
    """`effects` are in order of size. `max_sd` is the prior sd of an unpenalized coefficient."""

    linear: LinearPart
    linear_block: DesignBlock
    smooths: Sequence[SmoothBuilder]
    effects: Sequence[BuiltEffect]
    max_sd: float

    @classmethod
    def from_data(cls, data: AdditiveData) -> Self:
        specification, frame = data.specification, data.frame
        max_sd = FLAT_PRIOR_SD if data.family.link == IDENTITY else VAGUE_PRIOR_SD
        linear, block = LinearPart.from_data(specification.linear, frame)
        smooths = [
            builder
            for smooth in specification.smooths
            for builder in _build_smooths(smooth, data, max_sd)
        ]
        terms = [RandomEffect.from_data(group, frame) for group in specification.groups]
        effects = [BuiltEffect(term, DesignBlock(term.encode(frame))) for term in terms]
        for effect in effects:
            _check_effect(effect, block.rows, data)
        effects.sort(key=lambda effect: effect.block.size)
        smooths = _drop_redundant_columns(block.rows, smooths)
        if len(frame) > MAX_DOUBLE_PRECISION_ROW_COUNT:
            smooths = [replace(s, coordinates=s.coordinates.astype(np.float32)) for s in smooths]
        return cls(linear, block, smooths, effects, max_sd)


def _build_smooths(
    specification: SmoothSpecification, data: AdditiveData, max_sd: float
) -> list[SmoothBuilder]:
    """Return one function, or one for each level of `by`, which then has a constant too."""
    frame, (label, _, by, prior, _) = data.frame, specification
    geometry = build_geometry(specification, frame)
    coordinates = geometry.to_coordinates(geometry.read_points(frame))
    has_trend = geometry.domain.is_ordered and not (prior and prior.scale)
    degrees = (1,) if has_trend else ()
    unit = data.scale.get_link_unit(data.family)
    builder = SmoothBuilder(
        label,
        geometry,
        prior,
        coordinates,
        len(frame),
        max_sd,
        unit,
        data.specification.linear is None,
    )
    if by is None:
        return [replace(builder, degrees=degrees)]
    grouping = Grouping.from_data(by, frame)
    if len(grouping.levels) > MAX_BY_LEVEL_COUNT:
        raise InputError(
            f"{label} needs a factor of at most {MAX_BY_LEVEL_COUNT} levels, but column {by!r} has "
            f"{len(grouping.levels):,}. Use re({by}, slope=…) for many groups, or s(…, {by}) for "
            "a number."
        )
    codes = grouping.find_codes(frame)
    return [
        replace(
            builder,
            coordinates=coordinates[codes == code],
            level=Level(grouping, code),
            rows=np.flatnonzero(codes == code),
            degrees=(0, *degrees),
            _grids={},
        )
        for code in range(len(grouping.levels))
    ]


def _drop_redundant_columns(linear: Floats, smooths: list[SmoothBuilder]) -> list[SmoothBuilder]:
    """Remove each constant and trend of a `by` smooth that other terms already provide.

    The first level is examined last, so it becomes the reference. A plain smooth is an error.
    """
    plain = [i for i, smooth in enumerate(smooths) if not smooth.level]
    order = plain + [i for i in reversed(range(len(smooths))) if i not in plain]
    keys = [(i, degree) for i in order for degree in smooths[i].degrees]
    polynomials = []
    for i, degree in keys:
        values = evaluate_monomial(smooths[i].coordinates, degree)
        polynomials.append(smooths[i].scatter(values - values.mean() if degree else values))
    cross = np.reshape([column @ linear for column in polynomials], (len(keys), linear.shape[1]))
    own = np.reshape([a @ b for a in polynomials for b in polynomials], (len(keys),) * 2)
    gram = np.block([[len(linear) * np.eye(linear.shape[1]), cross.T], [cross, own]])
    for index in list_dependent_columns(gram):
        i, degree = keys[index - linear.shape[1]]
        if not (smooth := smooths[i]).level:
            raise InputError(
                f"{smooth.label} is not identifiable: it includes a linear trend in column "
                f"{smooth.geometry.covariates[0].name!r}, and so do other terms. Omit those."
            )
        degrees = tuple(d for d in smooth.degrees if d != degree)
        smooths[i] = replace(smooth, degrees=degrees)
    return smooths


def _check_effect(effect: BuiltEffect, linear: Floats, data: AdditiveData) -> None:
    term, width = effect.term, effect.term.prior.width
    indicators = effect.block.rows[:, ::width]
    counts = indicators.sum(axis=0)
    explained = ((indicators.T @ linear) ** 2).sum(axis=1) / len(linear) / counts
    is_binary = data.family.name == "binomial" and data.response.sizes.max() == 1
    if counts.max() == 1 and (is_binary or data.family.link == IDENTITY):
        cause = "has a different level in every row, so its effects are noise"
    elif width == 1 and explained.min() > 1 - 1e-8:
        cause = "is also a parametric factor"
    else:
        return
    raise InputError(
        f"{term.label} is not identifiable, because column {term.grouping.name!r} {cause}. Omit it."
    )
