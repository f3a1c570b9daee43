"""The conditions on a sparse prior in Theorems 2.5 and 2.6 of Castillo (2014)."""

from dataclasses import dataclass

import numpy as np

from credibly._core import check_count, check_number, check_type
from credibly.priors import Law, SizePrior
from credibly.theory.rates import sparse_rate


@dataclass(frozen=True)
class SizeCheck:
    """The constants of a size prior π at one n. The theorems require that they stay bounded.

    Attributes
    ----------
    decrease
        The largest π(k) / π(k − 1) over k > `multiple` · p: the constant of exponential decrease.
    strict_decrease
        The largest π(k) / π(k − 1) over every k.
    mass
        The smallest c with π(p) ≥ exp(−c p log(n / p)).
    rate
        max(p log(n / p), −log π(p)), the squared error at which the posterior contracts.
    """

    decrease: float
    strict_decrease: float
    mass: float
    rate: float

    @property
    def decreases(self) -> bool:
        """Whether `decrease` is below 1, which keeps the posterior sparse."""
        return self.decrease < 1 - 1e-9


@dataclass(frozen=True)
class SlabCheck:
    """The two conditions of Theorem 2.6 of Castillo (2014) on a slab. It is true if both hold.

    Attributes
    ----------
    heavy_tailed
        Whether the log density h decreases at most linearly: |h(x) − h(y)| ≲ 1 + |x − y|.
    finite_variance
        Whether the second moment is finite.
    """

    heavy_tailed: bool
    finite_variance: bool

    def __bool__(self) -> bool:
        return self.heavy_tailed and self.finite_variance


def check_size_prior(
    size_prior: SizePrior, n: int, nonzero: int, *, multiple: float = 2
) -> SizeCheck:
    """Return the constants of a size prior's exponential decrease and of its mass at the truth.

    Parameters
    ----------
    size_prior
        The prior π on the number of non-zero means.
    n
        The total number of means.
    nonzero
        The true number p of non-zero means.
    multiple
        The exponential decrease is required for sizes above `multiple` · p.

    Returns
    -------
    SizeCheck

    Examples
    --------
    >>> from credibly.priors import BetaBinomial
    >>> result = check_size_prior(BetaBinomial(1, 1001), 1000, 20)
    >>> round(result.strict_decrease, 2), round(result.mass, 2)
    (0.5, 0.19)
    """
    check_type(size_prior, "size_prior", SizePrior, "cr.priors.BetaBinomial(1, 100)")
    log_pmf = size_prior.log_probabilities(n)
    minimax_rate = float(sparse_rate(check_count(nonzero, "nonzero"), n))
    start = int(check_number(multiple, "multiple", closed=True) * nonzero)
    with np.errstate(invalid="ignore", over="ignore"):
        ratios = np.where(np.isneginf(log_pmf[1:]), 0.0, np.exp(np.diff(log_pmf)))
    return SizeCheck(
        decrease=float(ratios[start:].max(initial=0)),
        strict_decrease=float(ratios.max()),
        mass=-float(log_pmf[nonzero]) / minimax_rate,
        rate=max(minimax_rate, -float(log_pmf[nonzero])),
    )


def check_slab(slab: Law) -> SlabCheck:
    """Return whether a slab has heavy tails and a finite variance.

    A slab with lighter tails than Laplace's shrinks large means too far (Proposition 1.2 of
    Castillo, 2014).

    Parameters
    ----------
    slab
        The distribution of the non-zero means.

    Returns
    -------
    SlabCheck

    Examples
    --------
    >>> from credibly.priors import Laplace, Normal
    >>> bool(check_slab(Laplace())), bool(check_slab(Normal()))
    (True, False)
    """
    check_type(slab, "slab", Law, "cr.priors.Laplace()")
    return SlabCheck(slab.heavy_tailed, slab.tail_index > 2)
