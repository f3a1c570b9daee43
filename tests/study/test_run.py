"""Studies: the same results on any back end, and through failures and interruptions."""

import json
import os
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from credibly import InputError, priors, study
from credibly.study.identity import describe_experiment
from tests.assertions import assert_rate

SETTINGS = {"sizes": [4, 16, 64], "replications": 10, "rng": 3}


def make_mean_experiment():
    """Return a local function, which is pickled by value, so workers need not import this file."""

    def experiment(n, rng):
        return {"error": (error := rng.normal(size=n).mean()) ** 2, "covers": abs(error) < n**-0.5}

    return experiment


@pytest.fixture(scope="module")
def expected():
    return study.run(make_mean_experiment(), **SETTINGS).frame


def test_run_results_are_independent_of_other_sizes(expected):
    assert_allclose(
        study.run(make_mean_experiment(), **SETTINGS | {"sizes": [16]}).frame,
        expected[expected.n == 16],
    )
    assert expected.error.nunique() == 30


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_run_dask_worker_failure_gives_same_results(expected, tmp_path):
    from distributed import Client

    base_experiment = make_mean_experiment()
    marker_path = tmp_path / "worker_exited"

    def experiment(n, rng):
        if n == 64 and not marker_path.exists():
            marker_path.touch()
            os._exit(1)
        return base_experiment(n, rng)

    cluster_options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    output_options = {"silence_logs": 50, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(**cluster_options, **output_options), joblib.parallel_config(backend="dask"):
        actual = study.run(experiment, **SETTINGS, n_jobs=-1)
    assert marker_path.exists()
    pd.testing.assert_frame_equal(actual.frame, expected)


def test_checkpoint_after_interrupt_resumes_without_loss_or_repeats(expected, tmp_path):
    base_experiment = make_mean_experiment()
    calls = []
    path = tmp_path / "runs.jsonl"

    def experiment(n, rng):
        calls.append(n)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return base_experiment(n, rng)

    with pytest.raises(KeyboardInterrupt):
        study.run(experiment, **SETTINGS, checkpoint=path)
    path.write_bytes(path.read_bytes() + b'{"n": 64, "repl')
    for rng in (3, None):
        actual = study.run(experiment, **SETTINGS | {"rng": rng}, checkpoint=path)
        pd.testing.assert_frame_equal(actual.frame, expected, check_exact=True)
    assert len(calls) == len([json.loads(line) for line in path.read_text().splitlines()]) == 31


def test_checkpoint_version_1_is_readable(tmp_path):
    (path := tmp_path / "runs.jsonl").write_text(
        '{"format": "credibly study", "version": 1, "experiment": "builtins.max", "sizes": [5], '
        '"replications": 1, "seed": 7}\n'
        '{"n": 5, "replication": 0, "values": {"a": 0.5, "b": "-inf"}, "failure": null}\n'
    )
    actual = study.run(max, sizes=[5], replications=1, checkpoint=path)
    assert actual.frame.to_numpy().tolist() == [[5, 0, 0.5, -np.inf]]


def test_checkpoint_other_partial_arguments_raises(tmp_path):
    def experiment(shifts, n, rng, prior=None, transform=None):
        return {"mean": shifts.sum()}

    def run_study(shifts, **keywords):
        bound = partial(experiment, shifts, transform=lambda x: x, **keywords)
        return study.run(bound, sizes=[5], replications=2, checkpoint=tmp_path / "runs.jsonl")

    for _ in range(2):
        run_study(np.zeros(2000), prior=priors.Series(1.0))
    for shifts, smoothness in ((np.arange(2000) == 1000, 1.0), (np.zeros(2000), 2.0)):
        with pytest.raises(InputError, match="has arguments"):
            run_study(shifts.astype(float), prior=priors.Series(smoothness))


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", "multiprocessing"])
def test_run_any_backend_gives_same_results(backend, expected):
    with joblib.parallel_config(backend=backend):
        actual = study.run(make_mean_experiment(), **SETTINGS, n_jobs=2)
    pd.testing.assert_frame_equal(actual.frame, expected)


def test_describe_experiment_different_callables_give_different_arguments():
    def make_scaler(factor):
        return lambda x: factor * x

    def list_values():
        functions = [make_scaler(1), make_scaler(2), lambda x: x + 1, lambda x: x - 1]
        return [*functions, stats.norm(0, 1).rvs, stats.t(3).rvs, stats.t(4)]

    first, second = (
        [describe_experiment(partial(max, key=x))["arguments"] for x in list_values()]
        for _ in range(2)
    )
    assert first == second
    assert len(set(first)) == len(first)


def test_checkpoint_new_file_has_version_1_bytes(tmp_path):
    def experiment(n, rng):
        return {"a": 1 / (n - 6), "b": -np.inf}

    experiment.__module__, experiment.__qualname__ = "module", "experiment"
    path = tmp_path / "runs.jsonl"
    with pytest.warns(study.FailedRunWarning):
        actual = study.run(experiment, sizes=[8, 6], replications=1, rng=0, checkpoint=path)
    expected = (
        '{"format": "credibly study", "version": 1, "experiment": "module.experiment", '
        '"arguments": "()", '
        f'"sizes": [8, 6], "replications": 1, "seed": {actual.seed(8, 0).entropy}}}\n'
        '{"n": 8, "replication": 0, "values": {"a": 0.5, "b": "-inf"}, "failure": null}\n'
        '{"n": 6, "replication": 0, "values": {}, '
        '"failure": "ZeroDivisionError: division by zero"}\n'
    )
    assert path.read_bytes() == expected.encode()


@pytest.mark.parametrize(
    "change", [{"sizes": [4]}, {"replications": 11}, {"rng": 4}, {"experiment": max}]
)
def test_checkpoint_different_settings_raises_and_is_unmodified(change, tmp_path):
    arguments = {
        "experiment": make_mean_experiment(),
        "checkpoint": tmp_path / "runs.jsonl",
        **SETTINGS,
    }
    study.run(**arguments)
    expected_bytes = arguments["checkpoint"].read_bytes()
    with pytest.raises(ValueError, match="same settings"):
        study.run(**arguments | change)
    assert arguments["checkpoint"].read_bytes() == expected_bytes


@pytest.mark.parametrize("text", ["a,b\n1,2\n", "no end of line", '{"a": 1}\n'])
def test_checkpoint_other_file_format_raises_and_is_unmodified(text, tmp_path):
    (path := tmp_path / "data").write_text(text)
    with pytest.raises(ValueError, match="not a checkpoint"):
        study.run(make_mean_experiment(), **SETTINGS, checkpoint=path)
    assert path.read_text() == text


def test_run_exception_is_recorded_with_seed():
    def experiment(n, rng):
        return {"inverse": 1 / int(rng.integers(3))}

    with pytest.warns(study.FailedRunWarning, match="spawn_key.*ZeroDivisionError") as caught:
        actual = study.run(experiment, **SETTINGS)
    assert caught[0].filename == __file__
    failed = actual.frame.dropna(subset="failure")
    assert (len(actual.frame), actual.summary().failed.sum()) == (30, len(failed))
    with pytest.raises(ZeroDivisionError):
        experiment(0, np.random.default_rng(actual.seed(*failed.iloc[0, :2])))


def test_study_known_rate_gives_covering_interval_and_standard_errors():
    import matplotlib.pyplot as plt

    studies = [
        study.run(make_mean_experiment(), sizes=[4, 16, 64], replications=40, rng=k)
        for k in range(100)
    ]
    rates = np.array([result.rate("error", level=0.8) for result in studies])
    assert_rate((rates[:, 1] < -1) & (rates[:, 2] > -1), 0.8)
    indicators = studies[0].frame.query("n == 4").covers
    assert studies[0].summary().loc[4, "covers_se"] == pytest.approx(indicators.std() / np.sqrt(40))
    assert studies[0].plot(columns="error").get_yscale() == "log"
    plt.close("all")


@pytest.mark.parametrize("name", ["n", "replication", "failure", "runs", "failed"])
def test_run_result_with_reserved_name_is_recorded_as_failure(name):
    with pytest.warns(study.FailedRunWarning, match=f"result named '{name}'.*reserved"):
        actual = study.run(lambda n, rng: {name: 1.0}, sizes=[4], replications=2)
    assert actual.summary().to_dict("list") == {"runs": [2], "failed": [2]}
