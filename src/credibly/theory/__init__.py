"""Contraction rates, design conditions and distances from Castillo (2014)."""

from credibly.theory.approximation import NormalApproximation, normal_approximation
from credibly.theory.design import (
    coherence,
    compatibility,
    detection_threshold,
    lambda_range,
    sparse_compatibility,
    sparse_singular_value,
)
from credibly.theory.distances import (
    dq_distance,
    hellinger,
    kullback_leibler,
    lq_distance,
    sup_distance,
    total_variation,
)
from credibly.theory.gaussian import concentration, lower_rate, rate, small_ball
from credibly.theory.number import Number
from credibly.theory.rates import (
    cutoff,
    heat_rate,
    minimax_rate,
    series_rate,
    sparse_rate,
    sup_norm_rate,
)
from credibly.theory.semiparametric import Bias, alignment_bias, cox_bvm, translation_bvm
from credibly.theory.sparsity import SizeCheck, SlabCheck, check_size_prior, check_slab
from credibly.theory.supremum import small_ball_sup

__all__ = [
    "Bias",
    "NormalApproximation",
    "Number",
    "SizeCheck",
    "SlabCheck",
    "alignment_bias",
    "check_size_prior",
    "check_slab",
    "coherence",
    "compatibility",
    "concentration",
    "cox_bvm",
    "cutoff",
    "detection_threshold",
    "dq_distance",
    "heat_rate",
    "hellinger",
    "kullback_leibler",
    "lambda_range",
    "lower_rate",
    "lq_distance",
    "minimax_rate",
    "normal_approximation",
    "rate",
    "series_rate",
    "small_ball",
    "small_ball_sup",
    "sparse_compatibility",
    "sparse_rate",
    "sparse_singular_value",
    "sup_distance",
    "sup_norm_rate",
    "total_variation",
    "translation_bvm",
]
