"""What a fit returns. The classes follow the type of the unknown, not the model."""

from credibly.posterior.additive import GAMPosterior
from credibly.posterior.base import AxisLabels, FitInfo, Posterior, to_html
from credibly.posterior.cox import CoxPosterior
from credibly.posterior.credible_sets import Ellipsoid, MultiscaleSet, ObservedCoefficients
from credibly.posterior.density import DensityPosterior, SpatialDensityPosterior
from credibly.posterior.function import FunctionPosterior, Observations
from credibly.posterior.means import MeansPosterior
from credibly.posterior.population import DistributionPosterior
from credibly.posterior.process import CurvePosterior
from credibly.posterior.regression import RegressionPosterior
from credibly.posterior.report import (
    FitReport,
    ReportEntry,
    describe_missing_rows,
    describe_outliers,
    describe_sampler,
)
from credibly.posterior.scalar import ScalarPosterior
from credibly.posterior.sequence import SequencePosterior
from credibly.posterior.shift import ShiftPosterior
from credibly.posterior.simulation import (
    MAX_SIMULATED_ROWS,
    CoverageIndicators,
    CoverageSimulator,
    band_contains,
    check_function_coverage,
    check_vector_coverage,
    interval_contains,
)
from credibly.posterior.sparse import SparsePosterior

__all__ = [
    "MAX_SIMULATED_ROWS",
    "AxisLabels",
    "CoverageIndicators",
    "CoverageSimulator",
    "CoxPosterior",
    "CurvePosterior",
    "DensityPosterior",
    "DistributionPosterior",
    "Ellipsoid",
    "FitInfo",
    "FitReport",
    "FunctionPosterior",
    "GAMPosterior",
    "MeansPosterior",
    "MultiscaleSet",
    "Observations",
    "ObservedCoefficients",
    "Posterior",
    "RegressionPosterior",
    "ReportEntry",
    "ScalarPosterior",
    "SequencePosterior",
    "ShiftPosterior",
    "SparsePosterior",
    "SpatialDensityPosterior",
    "band_contains",
    "check_function_coverage",
    "check_vector_coverage",
    "describe_missing_rows",
    "describe_outliers",
    "describe_sampler",
    "interval_contains",
    "to_html",
]
