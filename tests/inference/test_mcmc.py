"""The runner, its diagnostics, and draws by chain."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import credibly as cr
from credibly.inference.mcmc import diagnostics
from credibly.inference.mcmc.diagnostics import Diagnostics
from credibly.inference.mcmc.runner import run_until_converged
from credibly.inference.mcmc.trace import Segment, select_rows


class IndependentKernel(NamedTuple):
    """Chain k draws N(k · offset, 1), its own index, and the iteration. The state is the last."""

    offset: float = 0.0
    chain_count: int = 4

    def run(self, state, draw_count, thinning, rng):
        chains, iterations = np.meshgrid(range(4), state + thinning * np.arange(1, draw_count + 1))
        draws = np.dstack([rng.normal(self.offset * chains), chains, iterations])
        return Segment(
            iterations[-1, 0], draws, cost=draw_count * thinning / 5000, divergence_count=2
        )


def monitor_first(draws):
    return draws[:, :1]


def test_runner_nonconvergent_chains_raises(rng):
    with pytest.raises(cr.ConvergenceError, match="R-hat 1"):
        run_until_converged(IndependentKernel(offset=1), 0, monitor_first, rng)


@pytest.mark.parametrize("name", ["rhat", "ess"])
def test_runner_nan_diagnostic_is_not_convergence(name, rng, monkeypatch):
    monkeypatch.setattr(diagnostics.array_stats, name, lambda values: np.array([np.nan]))
    with pytest.raises(cr.ConvergenceError, match="did not converge"):
        run_until_converged(IndependentKernel(), 0, monitor_first, rng)


def test_diagnostics_chains_stuck_at_two_values_fail(rng):
    values = np.dstack([rng.normal(size=(500, 4)), np.tile([0.0, 0, 1, 1], (500, 1))])
    assert Diagnostics.from_draws(values).get_run_length_factor(1.01, 1) > 1


@pytest.mark.parametrize("count", [1, 7, 400, 5000])
def test_trace_selected_draws_keep_chain_and_order(count, rng):
    trace = run_until_converged(IndependentKernel(), 0, monitor_first, rng)
    actual = trace.select_draws(count, np.random.default_rng(0))
    assert len(np.unique(actual[:, 0])) == count
    for start in range(min(count, 4)):
        _, chains, iterations = actual[start::4].T
        assert np.ptp(chains) == 0
        assert np.all(np.diff(iterations) > 0)
    trace.select_draws(9000, rng)
    assert_array_equal(trace.select_draws(count, np.random.default_rng(0)), actual)
    assert_array_equal(replace(trace).select_draws(count, np.random.default_rng(0)), actual)


def test_select_rows_single_draw_can_be_any_row(rng):
    assert {select_rows(12, 4, 1, rng)[0] for _ in range(300)} == set(range(12))


@pytest.mark.parametrize("row_count", [3, 8, 10])
@pytest.mark.parametrize("count", [1, 3, 8, 9, 10, 500])
def test_select_rows_repeats_only_if_there_are_too_few(row_count, count, rng):
    rows = select_rows(row_count, 4, count, rng)
    assert len(rows) == count
    assert set(rows) <= set(range(row_count))
    if count <= row_count or count == 500:
        assert len(set(rows)) == min(count, row_count)


def test_hmc_unstable_step_size_counts_divergences(rng):
    trace = cr.density(rng.exponential(size=200), rng=rng).distribution.cdf.density.trace
    assert trace.diagnostics.divergence_count < trace.diagnostics.draws / 100
    target = replace(trace.kernel.target, factors=100 * trace.kernel.target.factors)
    position = trace.final_state.position
    state = trace.final_state._replace(position=target.evaluate(position.models, 0 * position.z))
    segment = replace(trace.kernel, target=target).run(state, 10, 1, rng)
    assert segment.divergence_count > 0.9 * 10 * trace.kernel.chain_count
    assert "3 divergences" in str(replace(trace.diagnostics, divergence_count=3))


@pytest.mark.parametrize(
    ("draws", "expected"), [(1600, (16, 100)), (1000, (8, 125)), (17, (1, 17))]
)
def test_to_xarray_sampled_posterior_exports_stored_chains_in_order(draws, expected, rng):
    data = {"time": rng.exponential(size=80), "event": np.ones(80), "z": rng.normal(size=80)}
    post = cr.cox(data, "z", time="time", event="event", rng=rng)
    actual = post.to_xarray(draws=draws, rng=0).theta.to_numpy()[..., 0]
    assert actual.shape == expected
    fit = post.distribution.fit
    stored = fit.compute_predictors(fit.trace.flat_draws)[:, 0].reshape(-1, 16).T
    for chain in actual:
        is_match = np.isclose(stored[:, :, None], chain, rtol=1e-12, atol=0)
        sources = is_match.any(axis=1).argmax(axis=0)
        assert is_match.any(axis=(0, 1)).all()
        assert np.count_nonzero(np.diff(sources)) + 1 == len(set(sources)) == 16 // len(actual)
        for source in set(sources):
            assert np.all(np.diff(is_match[source][:, sources == source].argmax(axis=0)) >= 0)
    assert post.survival().functional(lambda _, s: s[9]).to_xarray(draws=160).sizes["chain"] == 16
