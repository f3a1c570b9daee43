"""Generalized additive models: the public function `fit_gam`."""

import inspect
from collections.abc import Mapping
from typing import Any

lazy import pandas as pd

from credibly._core import Seed, derive_seed, format_count
from credibly._core.dataframes import require_dataframe, select_columns
from credibly.posterior import AxisLabels, FitInfo, GAMPosterior
from credibly.posterior.additive import FittedRows
lazy from credibly.design.additive.parsing import parse_model_formula
lazy from credibly.models.additive.data import AdditiveData
lazy from credibly.models.additive.result import fit_additive_model


def fit_gam(
    data: Any,
    formula: str,
    *,
    family: str | None = None,
    trials: Any = None,
    exposure: Any = None,
    weights: Any = None,
    variables: Mapping[str, Any] | None = None,
    rng: Seed = None,
) -> GAMPosterior:
    """Return the posterior of a generalized additive model.

    Parameters
    ----------
    data
        A DataFrame, or a mapping from names to columns. A row with a missing value is excluded.
    formula
        Both sides, as in `"y ~ z + s(x) + re(subject)"`. Besides formulaic's terms there are
        `s(x)`, `s(x, by=g)`, `s(x, period=12)`, `s(x1, x2)`, `s(x, prior=…)`, `s(x, space=…)`,
        `re(g)` and `re(g, slope=x)`. It is evaluated as Python, so it must be trusted.
    family
        `"gaussian"`, `"student"`, `"binomial"`, `"poisson"`, `"negative_binomial"`, `"gamma"` or
        `"tweedie"`. `None` is binomial for a two-valued response or with `trials`, and a rate with
        `exposure`. Otherwise it is the mean on the identity link, under noise of any distribution
        whose variance may vary.
    trials, exposure
        What the response is a total over: a column's name, a number, or shape `(row_count,)`.
    weights
        In the same forms, the relative precisions of the rows. For the families of counts, whole
        numbers are frequencies instead.
    variables
        The objects that `period`, `prior` and `space` may name. The default is the caller's.
    rng
        The seed of the draws. With `None` it is fixed, so repeated fits agree.

    Returns
    -------
    GAMPosterior
        The posterior of the parametric coefficients, with `get_term`, `get_effect` and `predict`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x, z = rng.random((2, 500))
    >>> y = rng.normal(np.sin(6 * x) + 2 * z, 0.2)
    >>> post = fit_gam({"x": x, "z": z, "y": y}, "y ~ s(x) + z")
    >>> float(post.summary().loc["z", "mean"].round(1))
    2.0
    """
    if variables is None:
        caller: Any = inspect.currentframe()
        variables = {**caller.f_back.f_globals, **caller.f_back.f_locals}
        del caller
    frame = require_dataframe(data)
    specification = parse_model_formula(formula, frame.columns, variables, is_restricted=False)
    options = {"trials": trials, "exposure": exposure, "weights": weights}
    return build_posterior(AdditiveData.from_inputs(frame, specification, family, options), rng)


def build_posterior(data: AdditiveData, rng: Seed) -> GAMPosterior:
    result = fit_additive_model(data, seed := derive_seed(rng))
    model, response = result.distribution, str(data.specification.response.name)
    info = FitInfo(
        result.build_report(
            f"Additive model of {response}: {format_count(len(data.frame), 'row')}"
        ),
        AxisLabels(y=response),
        pd.Index(model.predictor.linear.names, name="term"),
        seed,
        simulator=result.build_simulator(build_posterior),
    )
    frame = select_columns(data.frame, data.specification.columns)
    rows = FittedRows(frame, result.fitted.fit.likelihoods.response, result.input_outliers)
    return GAMPosterior(info, model.coefficients, model, rows)
