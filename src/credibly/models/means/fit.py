"""The entry point `sparse_means`, and the resolution of its priors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from credibly._core import check_type, format_prior, get_index, get_name, limit_blas_threads
from credibly.inference.normal_means.default_posterior import EmpiricalBayesPosterior
from credibly.inference.normal_means.empirical_bayes import (
    SIZE_PRIOR_REGULARIZATION,
    estimate_priors,
)
from credibly.inference.normal_means.observations import APPROXIMATE
from credibly.inference.normal_means.parametric_prior import (
    estimate_slab_scale,
    fit_exact_posterior,
)
from credibly.models.means.data import CenterOption, MeansData
from credibly.models.means.distribution import ConditionalSizePrior, MeansDistribution, MeansEngine
from credibly.models.means.report import build_report
from credibly.models.means.simulation import MeansSimulator
from credibly.posterior import AxisLabels, FitInfo, MeansPosterior, ReportEntry
from credibly.posterior.base import RowIndex
from credibly.priors import BetaBinomial, Binomial, Law, SizePrior
from credibly.priors.scalar_posterior import Slab


@limit_blas_threads()
def sparse_means(
    x: ArrayLike,
    se: ArrayLike | None = None,
    df: ArrayLike | None = None,
    center: CenterOption = None,
    *,
    size_prior: SizePrior | None = None,
    slab: Law | None = None,
) -> MeansPosterior:
    """Return the posterior of a sparse mean vector θ, from estimates x = θ + se · N(0, 1).

    Parameters
    ----------
    x
        The estimates, with shape (n,). A missing estimate gives NaN at its index in the results.
    se
        The standard error: a scalar, or an array with shape (n,). Zero means that the value is
        known exactly. If `None`, a common standard error is estimated, assuming that at least half
        of the means are at the center.
    df
        The degrees of freedom of `se`, if it was estimated from few replicates: a scalar, or an
        array with shape (n,). Each true variance is integrated out, under a prior that is estimated
        from all rows. If every `se` is equal, as for t statistics, the errors are Student's t.
    center
        The null value, which many means share, or `"estimate"`. The default is 0 if `se` is passed,
        and is estimated otherwise.
    size_prior
        The prior on the number of non-zero means. With a `slab`, the default is
        `BetaBinomial(1, n + 1)`.
    slab
        The distribution of a non-zero mean, in the units of `x`. The default is a normal mixture
        estimated from the data.

    Returns
    -------
    MeansPosterior
        The posterior of θ. Its marginal summaries have shape (n,).

    Notes
    -----
    If both priors are omitted, `inclusion`, `select`, `size` and `lfsr` use the largest proportion
    of zeros that is compatible with the data, so that the false discovery rate is controlled. The
    other methods use the fitted prior, which allows for effects too small to detect, so that
    intervals keep their coverage.

    Examples
    --------
    >>> post = sparse_means([0.3, -0.8, 7.9, 0.1, -6.4, 1.1], se=1)
    >>> post.select(fdr=0.05)
    array([2, 4])
    """
    data = MeansData.from_inputs(x, se, df, center)
    return fit_means(data, size_prior, slab, labels=AxisLabels(y=get_name(x)), index=get_index(x))


def fit_means(
    data: MeansData,
    size_prior: SizePrior | None,
    slab: Law | None,
    *,
    labels: AxisLabels = AxisLabels(),  # noqa: B008
    index: RowIndex = None,
    design_entries: Sequence[ReportEntry] = (),
) -> MeansPosterior:
    """Return the posterior for validated `data`. `design_entries` start the report."""
    check_type(size_prior, "size_prior", SizePrior | None, "cr.priors.BetaBinomial(1, 100)")
    check_type(slab, "slab", Law | None, "cr.priors.Laplace(1)")
    if size_prior or slab:
        fit = _fit_specified_prior(data, size_prior, slab)
    else:
        fit = _fit_default_prior(data)
    simulator = MeansSimulator(data, partial(fit_means, size_prior=size_prior, slab=slab))
    report = build_report(data, design_entries, fit.prior_entry)
    return MeansPosterior(
        FitInfo(report, labels, index, simulator=simulator),
        MeansDistribution(data, fit.engine),
        data.common_se,
        fit.size_prior,
        fit.slab,
        center=data.center.value,
    )


class MeansFit(NamedTuple):
    """The posterior of the noisy values, if there are any, and the resolved prior."""

    engine: MeansEngine | None = None
    size_prior: SizePrior | None = None
    slab: Slab | None = None
    prior_entry: ReportEntry | None = None


def _fit_default_prior(data: MeansData) -> MeansFit:
    """Fit by nonparametric empirical Bayes. A stratified fit has no single size prior or slab."""
    if not data.is_noisy.any():
        return MeansFit()
    engine = EmpiricalBayesPosterior(data.observations)
    if (count := len(engine.priors)) > 1:
        text = f"Prior: a spike and a normal mixture, estimated separately in {count} ranges of se."
        return MeansFit(engine, prior_entry=ReportEntry("stratified_prior", text, count))
    prior = engine.priors[0]
    text = f"Prior: a spike and {prior.slab}, estimated from the data"
    entry = (
        ReportEntry("standardized_prior", f"{text}; effects scale with se.", prior.slab)
        if prior.is_standardized
        else ReportEntry("prior", f"{text}.", prior.slab)
    )
    return MeansFit(engine, Binomial(prior.weight), prior.slab, entry)


def _fit_specified_prior(
    data: MeansData, size_prior: SizePrior | None, family: Law | None
) -> MeansFit:
    """Fit with `size_prior`, the slab `family` or both, and estimate the unspecified parts."""
    observations, known_values = data.observations, data.known_values
    size_prior = size_prior or BetaBinomial(1, len(observations.z) + len(known_values) + 1)
    conditional = ConditionalSizePrior(
        size_prior, len(known_values), int(np.count_nonzero(known_values))
    )
    if not data.is_noisy.any():
        conditional.with_weight(0.5).log_weights(0)  # Raises if the known values are impossible.
        return MeansFit(size_prior=size_prior, slab=family)
    if observations.variances:  # Their prior is an estimate, so exactness would gain nothing.
        observations = replace(observations, precision=APPROXIMATE)
    estimated = ["weight"] if size_prior.estimates_weight else []
    if family is None:
        binned = observations.binned
        prior, *_ = estimate_priors(binned, observations.typical_se, SIZE_PRIOR_REGULARIZATION)
        prior = prior.refine(binned)
        observations = prior.rescale(observations)
        slab: Slab = prior.slab
        estimated.append("slab")
    elif family.scale is None:
        slab = estimate_slab_scale(observations, family, conditional, favors_spike=True)
        estimated.append("scale")
    else:
        slab = family
    engine, conditional = fit_exact_posterior(observations, slab, conditional)
    suffix = f"; {' and '.join(estimated)} estimated" if estimated else ""
    text = f"Prior: {format_prior(conditional.prior)} and {format_prior(slab)}{suffix}."
    return MeansFit(engine, conditional.prior, slab, ReportEntry("prior", text, slab))
