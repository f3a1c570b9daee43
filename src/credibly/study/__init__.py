"""Repeated simulation, on one core or on a cluster."""

from credibly.study.coverage import Check, check
from credibly.study.result import FailedRunWarning, Rate, Study
from credibly.study.runner import run

__all__ = ["Check", "FailedRunWarning", "Rate", "Study", "check", "run"]
