"""The entry point `run`, which schedules the replications of a study."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import batched, product
from pathlib import Path

import numpy as np
lazy from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects
lazy from joblib.parallel import get_active_backend

from credibly._core import INTERNAL_PATHS, InputError, Seed, check_count
from credibly._core.progress import ProgressBar
from credibly.study.checkpoint import append_record, open_checkpoint
from credibly.study.identity import describe_experiment
from credibly.study.replication import Experiment, RunRecord, run_replication
from credibly.study.result import FailedRunWarning, Study

JOBS_PER_WORKER = 16  # Between checkpoints, on a back end that returns only whole batches.


def run(
    experiment: Experiment,
    *,
    sizes: Iterable[int],
    replications: int,
    n_jobs: int = 1,
    rng: Seed = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Study:
    """Call `experiment(n, rng)` repeatedly at each size, and collect the numbers that it returns.

    Parameters
    ----------
    experiment
        A function of a size and a generator that returns a dict of numbers. If it raises an
        exception, or returns a reserved name (`n`, `replication`, `failure`, `runs` or `failed`),
        that run is recorded as a failure.
    sizes
        The distinct values of n.
    replications
        The number of runs at each size.
    n_jobs
        The number of workers, or -1 for one per core. `joblib.parallel_config` sets the back end.
        The results do not depend on either.
    rng
        The seed or generator from which the seed of each run is derived.
    checkpoint
        The path of a file to which each completed run is appended. If the file exists, only the
        missing and failed runs are executed.

    Returns
    -------
    Study
        The results of all ``len(sizes) * replications`` runs.

    Warns
    -----
    FailedRunWarning
        If any run failed.

    Examples
    --------
    >>> def experiment(n, rng):
    ...     return {"error": abs(rng.normal(size=n).mean())}
    >>> study = run(experiment, sizes=[10, 100, 1000], replications=500, rng=0)
    >>> round(study.rate("error").exponent, 1)
    -0.5
    """
    if not callable(experiment):
        raise TypeError(f"experiment must be a function of n and rng, but it is {experiment!r}.")
    sizes = [check_count(n, "Each element of sizes") for n in np.ravel(list(sizes)).tolist()]
    if not sizes or len(set(sizes)) < len(sizes):
        raise InputError(f"sizes must be nonempty and have no duplicates, but it is {sizes}.")
    # The size varies fastest, so that an interrupted study has results at every size.
    keys = [(n, k) for k, n in product(range(check_count(replications, "replications")), sizes)]
    entropy = int(np.random.default_rng(rng).integers(2**53))
    records: dict[tuple[int, int], RunRecord] = {}
    with ExitStack() as stack:
        if checkpoint is not None:
            settings = {
                **describe_experiment(experiment),
                "sizes": sizes,
                "replications": int(replications),
                "seed": entropy,
            }
            entropy, saved_records, file = open_checkpoint(
                Path(checkpoint), settings, use_recorded_seed=rng is None
            )
            stack.enter_context(file)
            records = {
                (record.n, record.replication): record
                for record in saved_records
                if not record.failure
            }
        pending_keys = [key for key in keys if key not in records]
        progress = stack.enter_context(ProgressBar())
        for record in _run_replications(experiment, entropy, pending_keys, n_jobs):
            records[record.n, record.replication] = record
            if checkpoint is not None:
                append_record(file, record)
            progress.report("Running", len(records), len(keys))
    study = Study([records[key] for key in sorted(keys)], entropy)
    if message := study.describe_failures():
        warnings.warn(message, FailedRunWarning, skip_file_prefixes=INTERNAL_PATHS)
    return study


def _run_replications(
    experiment: Experiment, entropy: int, keys: list[tuple[int, int]], n_jobs: int
) -> Iterator[RunRecord]:
    """Yield each result as soon as the active back end can return it."""
    if get_active_backend()[0].supports_return_generator:
        jobs = (delayed(run_replication)(experiment, entropy, *key) for key in keys)
        yield from Parallel(n_jobs, return_as="generator_unordered")(jobs)
        return
    # This is the multiprocessing back end. It would pickle `experiment` by name, and hang if the
    # workers could not import it.
    experiment = wrap_non_picklable_objects(experiment, keep_wrapper=False)
    jobs = (delayed(run_replication)(experiment, entropy, *key) for key in keys)
    with Parallel(n_jobs) as parallel:
        for batch in batched(jobs, JOBS_PER_WORKER * effective_n_jobs(n_jobs), strict=False):
            yield from parallel(batch)
