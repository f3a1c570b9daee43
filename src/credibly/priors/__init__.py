"""Priors. Each is a frozen dataclass that can be sampled; a parameter of `None` is estimated."""

from credibly.priors.base import FunctionPrior
from credibly.priors.densities import (
    Bernstein,
    BetaMixture,
    DensityPrior,
    DirichletProcess,
    GaussianMixture,
    Histogram,
    PolyaTree,
)
from credibly.priors.distributions import (
    Cauchy,
    ExpPower,
    Laplace,
    Law,
    Normal,
    PolynomialTail,
    QuasiCauchy,
    StretchedExponential,
    StudentT,
    Uniform,
)
from credibly.priors.gaussian import GaussianPrior
from credibly.priors.heat import HeatKernel
from credibly.priors.independent import ProductPrior, SparseWavelet, Wavelet
from credibly.priors.processes import BrownianMotion, RiemannLiouville, SquaredExponential
from credibly.priors.series import CustomSeries, Series
from credibly.priors.sizes import (
    BetaBinomial,
    Binomial,
    Complexity,
    CustomSize,
    PowerComplexity,
    SizePrior,
)

__all__ = [
    "Bernstein",
    "BetaBinomial",
    "BetaMixture",
    "Binomial",
    "BrownianMotion",
    "Cauchy",
    "Complexity",
    "CustomSeries",
    "CustomSize",
    "DensityPrior",
    "DirichletProcess",
    "ExpPower",
    "FunctionPrior",
    "GaussianMixture",
    "GaussianPrior",
    "HeatKernel",
    "Histogram",
    "Laplace",
    "Law",
    "Normal",
    "PolyaTree",
    "PolynomialTail",
    "PowerComplexity",
    "ProductPrior",
    "QuasiCauchy",
    "RiemannLiouville",
    "Series",
    "SizePrior",
    "SparseWavelet",
    "SquaredExponential",
    "StretchedExponential",
    "StudentT",
    "Uniform",
    "Wavelet",
]
