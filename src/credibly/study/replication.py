"""One replication of an experiment."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

Experiment = Callable[[int, np.random.Generator], Mapping[str, float]]
# The columns that `Study.frame` and `Study.summary` add to the results.
RESERVED_NAMES = ("n", "replication", "failure", "runs", "failed")


class RunRecord(NamedTuple):
    """The outcome of one run. The field names and their order are part of the checkpoint format."""

    n: int
    replication: int
    values: dict[str, float]
    failure: str | None = None


def derive_run_seed(entropy: int, n: int, replication: int) -> np.random.SeedSequence:
    """Return a seed that is independent of the other runs, their order and the worker."""
    return np.random.SeedSequence(entropy, spawn_key=(n, replication))


def run_replication(experiment: Experiment, entropy: int, n: int, replication: int) -> RunRecord:
    """Call `experiment` once, and record an exception as a failure."""
    try:
        results = experiment(n, np.random.default_rng(derive_run_seed(entropy, n, replication)))
        return RunRecord(n, replication, _check_results(results))
    except Exception as error:
        return RunRecord(n, replication, {}, f"{type(error).__name__}: {error}")


def _check_results(results: object) -> dict[str, float]:
    if not isinstance(results, Mapping):
        raise TypeError(f"experiment must return a dict of numbers, not {type(results).__name__}.")
    for name, value in results.items():
        if not isinstance(name, str) or name in RESERVED_NAMES:
            raise ValueError(
                f"experiment returned a result named {name!r}. Use a string other than the "
                f"reserved column names {RESERVED_NAMES}."
            )
        if not isinstance(value, Real | np.bool_):
            raise TypeError(f"The result {name!r} must be one number, not {type(value).__name__}.")
    return {name: float(value) for name, value in results.items()}
