"""MCMC over supports, run until the inclusion probabilities reach a target standard error.

With many columns, each batch of iterations uses a random working set: the active columns, and
every other column with its own probability. Dividing the prior odds of a column in the working set
by that probability makes the batch an exact Gibbs step, for any probabilities.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from credibly._core import ConvergenceError, Floats, Indices
from credibly._core.progress import ProgressBar
from credibly.inference.mcmc.runner import run_until_converged
from credibly.inference.mcmc.trace import Segment, Trace
from credibly.inference.variable_selection.mode_jumps import build_jump_proposals
from credibly.inference.variable_selection.mode_search import ModeSearch, SupportMode
from credibly.inference.variable_selection.model import SelectionModel, SelectionResult
from credibly.inference.variable_selection.moves import (
    MAX_LOG_LIKELIHOOD_GAP,
    estimate_moments,
    update_chains,
)
from credibly.inference.variable_selection.prior import WorkingPrior
from credibly.inference.variable_selection.sweep import SweepState, iterate_full_states
from credibly.priors import Law

# Targets for the root mean square and the maximum standard error of the inclusion probabilities.
TARGET_RMS_ERROR, TARGET_MAX_ERROR = 0.001, 0.01
RANDOM_COLUMN_COUNT = 128  # Columns added uniformly to a working set; all, if there are no more.
OVERSAMPLING_FACTOR = 100  # A column is in the working set this many times as often as active.
BATCH_SIZE = 8  # Iterations per working set.
FULL_SCAN_COUNT = 4  # Scans of all columns, by every chain, during the first run.
MIN_WARM_UP_STAGES, MAX_WARM_UP_STAGES = 3, 30  # A stage is two batches.
MAX_COST = 1e11  # In units of about one nanosecond.
MAX_INITIAL_LOG_GAP = 5.0  # Chains start at the modes within this log posterior of the best.


def sample_supports(model: SelectionModel, slab: Law, rng: np.random.Generator) -> SelectionResult:
    """Return the posterior by MCMC, or raise `ConvergenceError` at the cost limit."""
    prior = WorkingPrior(slab, model.log_weights, model.gram.column_scale)
    with ProgressBar() as progress:
        modes = ModeSearch(model, prior, rng, lambda: progress.report("Searching")).find_modes()
        sampler = SupportSampler(model, prior, modes, rng, progress)
        sampler.warm_up()
        try:
            trace = run_until_converged(sampler, None, lambda states: states[:, 1:], rng)
        except ConvergenceError:
            raise ConvergenceError(sampler.describe_nonconvergence()) from None
    return sampler.build_result(trace)


class SupportSampler:
    """Parallel chains that start at the best `modes` and can jump between all of them."""

    def __init__(
        self,
        model: SelectionModel,
        prior: WorkingPrior,
        modes: list[SupportMode],
        rng: np.random.Generator,
        progress: ProgressBar,
    ) -> None:
        self._model, self._prior, self._rng, self._progress = model, prior, rng, progress
        # With few columns, more chains per call amortize the Python overhead.
        self.chain_count = 32 if model.column_count <= RANDOM_COLUMN_COUNT else 8
        self._cost = self._planned_iterations = 0.0
        self._stored_betas: list[tuple[Indices, Indices, Floats]] = []  # COO triplets, per step.
        self._working_probabilities = np.ones(model.column_count)
        self._jumps = build_jump_proposals([mode.substitutes for mode in modes], model.column_count)
        supports = np.array([mode.to_mask(model.column_count) for mode in modes])
        self._is_in_mode = supports.any(axis=0) | self._jumps[:, 0].any(axis=0)
        threshold = modes[0].log_posterior - MAX_INITIAL_LOG_GAP
        mode_indices = np.arange(self.chain_count) % sum(
            mode.log_posterior >= threshold for mode in modes
        )
        slab_sds = np.sqrt([mode.variance for mode in modes])[mode_indices]
        self._thetas = supports[mode_indices] * slab_sds[:, None]
        self._scales = np.full(self.chain_count, prior.fixed_scale or slab_sds)
        self._noise_sds = np.ones(self.chain_count)
        self._reset_accumulators()

    def warm_up(self) -> None:
        """Run until the support size and σ stop drifting, and every state has prior support."""
        self._scan_all_columns()
        previous = np.zeros((2, self.chain_count))
        for stage in range(1, MAX_WARM_UP_STAGES):
            for _ in range(2):
                self._run_batch([False] * BATCH_SIZE, correct_prior=stage > 1)
            self._progress.report("Warming up")
            current = np.array([np.count_nonzero(self._thetas, axis=1), np.log(self._noise_sds)])
            drift = np.abs((current - previous).mean(axis=1))
            if stage != 2:
                self._scan_all_columns()
            if (
                stage >= MIN_WARM_UP_STAGES
                and not np.any(drift > current.std(axis=1, ddof=1) + 1e-9)
                and np.isfinite(self._prior.compute_log_ratios(self._thetas, self._scales)).all()
            ):
                break
            previous = current
        self._reset_accumulators()

    def run(
        self, state: None, draw_count: int, thinning: int, rng: np.random.Generator
    ) -> Segment[None]:
        """Return every `thinning`-th state, with shape (`draw_count`, chain_count, 4).

        A state is the index of the stored draw, the support size, log σ and the log slab scale.
        The chains and their Rao–Blackwellized sums are kept in this object, and not in `state`.
        """
        iteration_count = draw_count * thinning
        is_first_run = not self._stored_betas
        self._planned_iterations = max(self._planned_iterations, self._iterations + iteration_count)
        states: list[Floats] = []
        for start in range(0, iteration_count, BATCH_SIZE):
            stop = min(start + BATCH_SIZE, iteration_count)
            states += self._run_batch([(i + 1) % thinning == 0 for i in range(start, stop)])
            if start == 0 or (
                is_first_run
                and start * FULL_SCAN_COUNT % iteration_count < BATCH_SIZE * FULL_SCAN_COUNT
            ):
                self._scan_all_columns()
            self._progress.report("Sampling", self._iterations, self._planned_iterations)
        variances = self._compute_inclusion_errors() ** 2
        # The factors by which the run must grow to reach each target. The RMS target is optional.
        max_error_factor = float(variances.max()) / TARGET_MAX_ERROR**2
        rms_factor = (
            float(variances.mean()) / TARGET_RMS_ERROR**2 if self._cost < MAX_COST / 2 else 0
        )
        factor = max(max_error_factor, rms_factor)
        self._planned_iterations = self._iterations * factor
        cost = math.inf if self._exceeds_cost_limit(max_error_factor) else 0.0
        return Segment(None, np.array(states), cost, run_length_factor=factor)

    def _exceeds_cost_limit(self, run_length_factor: float) -> bool:
        """Return whether the cost exceeds `MAX_COST`, or is projected to exceed it threefold."""
        will_exceed = self._cost > MAX_COST / 5 and self._cost * run_length_factor > 3 * MAX_COST
        return (will_exceed or self._cost > MAX_COST) and self._iterations > 1000

    def describe_nonconvergence(self) -> str:
        sizes = self._moment_sums[:, 0].sum(axis=1) / self._iterations
        return (
            f"The sampler did not converge in {self._iterations:,} iterations: an inclusion "
            f"probability has a standard error of {self._compute_inclusion_errors().max():.2g}, "
            f"and the mean support size ranges from {sizes.min():.0f} to {sizes.max():.0f} across "
            "chains. The chains mix slowly between posterior modes. If most coefficients may be "
            "non-zero, pass size_prior=BetaBinomial(1, 1). Otherwise remove linearly dependent "
            "columns from X."
        )

    def build_result(self, trace: Trace) -> SelectionResult:
        moments = self._moment_sums.mean(axis=0) / self._iterations
        if self._scan_count and self._prior.is_exact:
            # Full scans give the better estimate for a column that is rarely in the working set.
            scan_moments = self._scan_sums / self._scan_count
            is_rare = (self._working_probabilities < 0.1) & (
                np.maximum(moments[0], scan_moments[0]) < 1e-3
            )
            moments[:, is_rare] = scan_moments[:, is_rare]
        rows, columns, values = map(np.concatenate, zip(*self._stored_betas, strict=True))
        shape = (self.chain_count * len(self._stored_betas), self._model.column_count)
        betas: Any = csr_array((values, (rows, columns)), shape)[
            trace.flat_draws[:, 0].astype(np.intp)
        ]
        noise_draws, scale_draws = np.exp(trace.flat_draws[:, 2:]).T
        return SelectionResult(
            moments=moments,
            size_probabilities=self._size_counts / self._size_counts.sum(),
            supports=betas != 0,
            support_probabilities=np.full(len(noise_draws), 1 / len(noise_draws)),
            draws=betas,
            noise_draws=noise_draws,
            slab_scale=self._prior.fixed_scale or float(np.median(scale_draws)),
            diagnostics=trace.diagnostics,
            inclusion_error=math.sqrt(np.mean(self._compute_inclusion_errors() ** 2)),
        )

    def _compute_inclusion_errors(self) -> Floats:
        """Return the standard error of each inclusion probability, from the between-chain sd."""
        return np.asarray(
            self._moment_sums[:, 0].std(axis=0, ddof=1)
            / self._iterations
            / math.sqrt(self.chain_count)
        )

    def _reset_accumulators(self) -> None:
        column_count = self._model.column_count
        self._moment_sums, self._iterations = np.zeros((self.chain_count, 3, column_count)), 0
        self._scan_sums, self._scan_count = np.zeros((3, column_count)), 0
        self._size_counts = np.zeros(column_count + 1)
        # After the warm-up, the working set probabilities never fall below their current values.
        self._min_probabilities = self._working_probabilities if self._cost else 0.0

    def _scan_all_columns(self) -> None:
        """Estimate the moments of all columns, and update their working set probabilities."""
        model, prior = self._model, self._prior
        if model.column_count <= RANDOM_COLUMN_COUNT:
            return
        variances = prior.sample_conditional_variances(self._thetas, self._scales, self._rng)
        new_variances = prior.sample_variances(1, self._scales, self._rng)[:, 0]
        for state, variance in zip(
            iterate_full_states(model, variances, prior.log_weights), new_variances, strict=True
        ):
            self._scan_sums += estimate_moments(
                state, variance, np.ones(model.column_count), MAX_LOG_LIKELIHOOD_GAP
            )
        self._scan_count += self.chain_count
        inclusion = np.maximum(
            self._moment_sums[:, 0].mean(axis=0) / max(self._iterations, 1),
            self._scan_sums[0] / self._scan_count,
        )
        # With many uncertain columns, a larger working set would cost more than it improves mixing.
        factor = min(
            OVERSAMPLING_FACTOR, max(1000 / inclusion[inclusion < 0.1].sum(initial=1e-9), 10)
        )
        probabilities = factor * inclusion + RANDOM_COLUMN_COUNT / model.column_count
        self._working_probabilities = np.where(
            self._is_in_mode, 1, np.clip(probabilities, self._min_probabilities, 1)
        )

    def _run_batch(self, store_flags: list[bool], *, correct_prior: bool = True) -> list[Floats]:
        """Run one iteration per item of `store_flags` on one working set; return the stored states.

        With `correct_prior`, a Metropolis step corrects the working prior to the specified one.
        """
        model, prior, rng = self._model, self._prior, self._rng
        is_working = (rng.random(model.column_count) < self._working_probabilities) | (
            self._thetas != 0
        )
        columns = np.flatnonzero(is_working.any(axis=0))
        state = SweepState.from_subset(model, columns, prior.log_weights)
        multipliers = is_working.take(columns, axis=1) / self._working_probabilities[columns]
        thetas, jumps = self._thetas.take(columns, axis=1), self._jumps.take(columns, axis=2)
        conditional_sums, draw_sums = np.zeros((2, self.chain_count, 3, len(columns)))
        states: list[Floats] = []
        for should_store in store_flags:
            proposals, noise_sds, residual_ss = update_chains(
                state,
                prior.sample_conditional_variances(thetas, self._scales, rng),
                prior.sample_variances(len(columns) + 1, self._scales, rng),
                multipliers,
                jumps,
                greedy=False,
                moments=conditional_sums,
                rng=rng,
            )
            model.check_residuals(residual_ss)
            if correct_prior and not prior.is_exact:
                old, new = (prior.compute_log_ratios(x, self._scales) for x in (thetas, proposals))
                rejected = new < old - rng.exponential(size=self.chain_count)
                proposals[rejected], noise_sds[rejected] = (
                    thetas[rejected],
                    self._noise_sds[rejected],
                )
                betas = proposals * noise_sds[:, None]
                draw_sums += np.stack([proposals != 0, betas, betas**2], axis=1)
            thetas, self._noise_sds = proposals, noise_sds
            self._scales = prior.update_scales(thetas, self._scales, rng)
            sizes = np.count_nonzero(thetas, axis=1)
            np.add.at(self._size_counts, sizes, 1)
            if should_store:
                rows = self.chain_count * len(self._stored_betas) + np.arange(self.chain_count)
                states.append(np.column_stack([rows, sizes, *np.log([noise_sds, self._scales])]))
                chains, active = np.nonzero(thetas)
                self._stored_betas.append(
                    (rows[chains], columns[active], thetas[chains, active] * noise_sds[chains])
                )
        self._thetas[:, columns] = thetas
        # The Rao–Blackwellized estimates are valid only under the working prior.
        self._moment_sums[:, :, columns] += conditional_sums if prior.is_exact else draw_sums
        self._iterations += len(store_flags)
        self._cost += len(store_flags) * (2e5 + len(columns) * float((sizes + 2) @ (sizes + 25)))
        return states
