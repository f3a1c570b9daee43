"""A search for supports of high posterior probability, which may be many swaps apart.

The search is greedy and uses normal slabs. Its results serve only as initial states and as
proposals, so the sampler determines the probability of each mode.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from credibly._core import Floats, Mask
from credibly.inference.variable_selection.mode_jumps import SubstituteSet, find_substitutes
from credibly.inference.variable_selection.model import SelectionModel
from credibly.inference.variable_selection.moves import estimate_moments, update_chains
from credibly.inference.variable_selection.pairs import find_pairs
from credibly.inference.variable_selection.prior import WorkingPrior
from credibly.inference.variable_selection.sweep import (
    SweepState,
    iterate_full_states,
    log_bayes_factor_drop,
    reset_active_set,
)
from credibly.inference.variable_selection.vamp import estimate_support

WORKING_SET_SIZE = 192  # Inactive columns that a local search considers between full scans.
MIN_LOG_GAIN = 3.0  # In log posterior: defines a strong column, and an improvement of the mode.
MIN_PROXY_CORRELATION = 0.95  # Columns this correlated replace each other in one swap.
MAX_LOG_POSTERIOR_GAP = 12.0  # Modes further below the best one are discarded.
MAX_SNR = 1e14  # A variance times a column's squared norm. Larger values lose all precision.
MAX_EXCLUSION_COUNT, MAX_PAIR_COUNT, MAX_MODE_COUNT = 24, 8, 16
VARIANCE_FACTORS = 30.0 ** np.arange(-1, 5)  # A mode is scored at these multiples of its variance.


class SupportMode(NamedTuple):
    """A support at or near a local maximum of the posterior."""

    columns: tuple[int, ...]
    variance: float  # Of the normal slab that fits the coefficients.
    log_posterior: float = -math.inf  # Approximate, under the specified slab; −∞ until scored.
    substitutes: Sequence[SubstituteSet] = ()

    def to_mask(self, column_count: int) -> Mask:
        return np.bincount(np.array(self.columns, np.intp), minlength=column_count).astype(np.bool_)


class ModeSearch:
    """Greedy local search, with restarts that add, exclude or pair columns."""

    def __init__(
        self,
        model: SelectionModel,
        prior: WorkingPrior,
        rng: np.random.Generator,
        on_progress: Callable[[], None],
    ) -> None:
        self._model, self._prior, self._rng, self._on_progress = model, prior, rng, on_progress
        self._min_size = int(np.isfinite(model.log_weights).argmax())
        # As many columns as rows would fit any response, and the updates would lose all precision.
        max_size = max(9 * model.row_count // 10, self._min_size, 1)
        self._log_weights = np.where(
            np.arange(model.column_count + 1) <= max_size, prior.log_weights, -np.inf
        )

    def find_modes(self) -> list[SupportMode]:
        """Return the modes by decreasing probability, including that of their substitutes."""
        modes = self._rank_modes(self._optimize_modes(self._get_initial_modes()))
        while True:
            best = modes[0]
            others = self._optimize_modes([*self._search_unpenalized(best), *self._add_pairs(best)])
            modes = self._rank_modes([*modes, *others, *self._search_with_exclusions(best)])
            if not modes[0].log_posterior >= best.log_posterior + MIN_LOG_GAIN:
                break
        # Substitutes are assumed to add at most 60 to a log posterior.
        threshold = modes[0].log_posterior - MAX_LOG_POSTERIOR_GAP - 60
        modes = [mode for mode in modes if mode.log_posterior >= threshold][: 3 * MAX_MODE_COUNT]
        modes = sorted(
            map(
                _add_substitutes, modes, self._iterate_states(modes, self._log_weights), strict=True
            ),
            key=lambda mode: -mode.log_posterior,
        )
        threshold = modes[0].log_posterior - MAX_LOG_POSTERIOR_GAP
        return [mode for mode in modes if mode.log_posterior >= threshold][:MAX_MODE_COUNT]

    def _get_initial_modes(self) -> list[SupportMode]:
        """Return the smallest support at a variance per column magnitude, and the VAMP support."""
        model, diagonal = self._model, self._model.gram.diagonal
        smallest = tuple(np.argsort(-(model.xty**2) / diagonal)[: self._min_size].tolist())
        snr = max(model.yty / model.row_count, 1)
        modes = [
            SupportMode(smallest, 4 * snr / magnitude / float(np.median(diagonal)))
            for magnitude in np.unique(
                1000 ** np.round(np.log10(diagonal / np.median(diagonal)) / 3)
            )
        ]
        if len(support := estimate_support(model)) > len(smallest):
            modes.append(
                SupportMode(
                    tuple(support.tolist()), snr * model.row_count / np.median(diagonal[support])
                )
            )
        return [mode for mode in modes if np.isfinite(self._log_weights[len(mode.columns)])]

    def _search_unpenalized(
        self, mode: SupportMode, exclusions: list[Mask] | None = None
    ) -> list[SupportMode]:
        """Search from `mode` without the size penalty.

        Where many columns each have a small effect, none may exceed the penalty until most of
        them are active.
        """
        size = len(mode.columns)
        max_size = max(min(2 * size + 48, self._model.row_count // 2), size)
        is_allowed = np.isfinite(self._log_weights[: max_size + 1])
        size_limit = len(is_allowed) - int(is_allowed[::-1].argmax())
        return self._optimize_modes(
            [mode],
            exclusions,
            np.where(np.arange(len(self._log_weights)) < size_limit, 0.0, -np.inf),
            max_scans=1 if exclusions else 3,
        )

    def _search_with_exclusions(self, mode: SupportMode) -> list[SupportMode]:
        """Search from `mode` without each strong column and its proxies, and without them all."""
        log_weights = self._log_weights
        size = len(mode.columns)
        state = next(self._iterate_states([mode], log_weights))
        gains = np.array([log_bayes_factor_drop(state, index) for index in range(size)])
        gains += log_weights[size - 1] - log_weights[size]
        if not len(strong := state.active[:size][gains < -MIN_LOG_GAIN]):
            return []
        norms = np.sqrt(self._model.gram.diagonal)
        is_proxy = np.abs(
            state.gram_rows[state.row_indices[strong]]
        ) > MIN_PROXY_CORRELATION * np.outer(norms[strong], norms)
        # More than MAX_EXCLUSION_COUNT strong columns are excluded in groups.
        groups = [*np.array_split(is_proxy, min(len(strong), MAX_EXCLUSION_COUNT)), is_proxy]
        exclusions = [np.asarray(group.any(axis=0)) for group in groups]
        modes = [
            SupportMode(tuple(j for j in mode.columns if not is_excluded[j]), mode.variance)
            for is_excluded in exclusions
        ]
        # The search may pass through smaller sizes of zero prior probability.
        relaxed = np.maximum(log_weights, log_weights[np.isfinite(log_weights)].min())
        relaxed[size:] = log_weights[size:]
        modes = self._optimize_modes(modes, exclusions, relaxed, max_scans=2)
        # With all strong columns excluded, their replacements may exceed the penalty only jointly.
        modes += self._optimize_modes(
            self._search_unpenalized(modes[-1], exclusions[-1:]),
            exclusions[-1:],
            relaxed,
            max_scans=1,
        )
        return self._optimize_modes(modes, log_weights=relaxed, max_scans=1)

    def _add_pairs(self, mode: SupportMode) -> list[SupportMode]:
        """Return the best extensions of `mode` by a nearly collinear pair of columns."""
        pairs = find_pairs(
            self._model.gram,
            next(self._iterate_states([mode], self._log_weights)).residual_xty[:-1],
            4 * MAX_PAIR_COUNT,
            self._on_progress,
        )
        candidates = self._rank_modes(
            [SupportMode(tuple(sorted(pair.union(mode.columns))), mode.variance) for pair in pairs]
        )
        return [
            other
            for other in candidates[:MAX_PAIR_COUNT]
            if other.log_posterior > mode.log_posterior - MAX_LOG_POSTERIOR_GAP
        ]

    def _rank_modes(self, modes: list[SupportMode]) -> list[SupportMode]:
        """Return the distinct `modes`, scored, by decreasing log posterior."""
        distinct = {mode.columns: mode for mode in reversed(modes)}.values()
        return sorted(
            (
                mode if mode.log_posterior > -math.inf else self._score_mode(mode)
                for mode in distinct
            ),
            key=lambda mode: -mode.log_posterior,
        )

    def _score_mode(self, mode: SupportMode) -> SupportMode:
        """Return `mode` at its best variance, with its log posterior.

        The evidence is that under a normal slab, times the density ratio of the specified slab to
        the normal one at the posterior mean.
        """
        size = len(mode.columns)
        state = SweepState.from_subset(
            self._model, np.array(mode.columns, np.intp), self._log_weights
        )
        candidates = [mode]
        for variance in mode.variance * VARIANCE_FACTORS:
            score = reset_active_set(state, np.full(size, variance))
            noise_sd = (
                math.sqrt(abs(state.residual_xty[-1]) / state.noise_dof) if state.noise_dof else 1.0
            )
            thetas = state.slopes[:size, -1] / noise_sd
            score += (thetas @ thetas / variance + size * math.log(2 * math.pi * variance)) / 2
            if math.isfinite(score):
                candidates.append(
                    SupportMode(mode.columns, variance, score + self._prior.log_slab_pdf(thetas))
                )
        return max(candidates, key=lambda candidate: candidate.log_posterior)

    def _iterate_states(
        self, modes: list[SupportMode], log_weights: Floats
    ) -> Iterator[SweepState]:
        return iterate_full_states(
            self._model,
            np.array([mode.to_mask(self._model.column_count) * mode.variance for mode in modes]),
            log_weights,
        )

    def _optimize_modes(
        self,
        initial_modes: list[SupportMode],
        exclusions: list[Mask] | None = None,
        log_weights: Floats | None = None,
        max_scans: int = 50,
    ) -> list[SupportMode]:
        """Improve each mode by greedy flips and swaps, with up to `max_scans` full scans.

        `exclusions` has one mask of excluded columns per mode.
        """
        log_weights = self._log_weights if log_weights is None else log_weights
        modes = list(initial_modes)
        is_converged = np.zeros(len(modes), np.bool_)
        for _ in range(max_scans):
            if not (pending := np.flatnonzero(~is_converged).tolist()):
                break
            states = self._iterate_states([modes[k] for k in pending], log_weights)
            for k, state in zip(pending, states, strict=True):
                multipliers = (
                    np.where(exclusions[k], 0.0, 1.0)
                    if exclusions
                    else np.ones(self._model.column_count)
                )
                mode = self._optimize_on_working_set(modes[k], state, multipliers, log_weights)
                is_converged[k] = not (
                    mode.columns != modes[k].columns or mode.variance > 2 * modes[k].variance
                )
                modes[k] = mode
                self._on_progress()
        return modes

    def _optimize_on_working_set(
        self,
        mode: SupportMode,
        full_state: SweepState,
        odds_multipliers: Floats,
        log_weights: Floats,
    ) -> SupportMode:
        """Apply greedy moves among the most probable columns, re-estimating the slab variance."""
        support = mode.to_mask(len(odds_multipliers))
        priorities = (
            estimate_moments(full_state, mode.variance, odds_multipliers, 700.0)[0] + support
        )
        columns = np.argsort(-priorities, kind="stable")[: WORKING_SET_SIZE + len(mode.columns)]
        state = SweepState.from_subset(self._model, columns, log_weights)
        support, variance = support[columns], mode.variance
        for _iteration in range(4):
            (thetas,), _, residual_ss = update_chains(
                state,
                variances=np.where(support[None], variance, 0.0),
                proposed_variances=np.full((1, len(columns) + 1), variance),
                odds_multipliers=odds_multipliers[None, columns],
                jumps=np.zeros((0, 2, len(columns))),
                greedy=True,
                moments=np.zeros((1, 3, len(columns))),
                rng=self._rng,
            )
            self._model.check_residuals(residual_ss)
            previous_support, support = support, thetas != 0
            if support.any():
                squared_norms = state.diagonal[:-1][support]
                variance = np.clip(
                    np.mean(thetas[support] ** 2),
                    4 / np.median(squared_norms),
                    MAX_SNR / squared_norms.min(),
                )
            if np.array_equal(support, previous_support):
                break
        return SupportMode(tuple(np.sort(columns[support]).tolist()), variance)


def _add_substitutes(mode: SupportMode, state: SweepState) -> SupportMode:
    """Return `mode` with its substitute sets, and with their probability in its log posterior."""
    substitutes = list(find_substitutes(state))
    log_gain = sum(math.log(odds.sum()) for _, odds in substitutes)
    return mode._replace(log_posterior=mode.log_posterior + log_gain, substitutes=substitutes)
