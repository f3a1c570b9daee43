"""Score tests for structure that a fit leaves in its residuals."""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.fft import dct

from credibly._core import Floats, Indices, Mask
from credibly.design.additive.covariates import Covariate, Grouping
from credibly.design.additive.smooths import SPECTRUM_SIZE, SmoothBuilder
from credibly.models.additive.data import AdditiveData
from credibly.models.additive.terms import ModelTerms

MIN_TIME_COUNT = 20
MIN_CURVE_TIME_COUNT = 6  # For each level, if the term is a curve.
MAX_EXACT_TIME_COUNT = 20_000  # With more rows, times are grouped into `TIME_CELL_COUNT` cells.
TIME_CELL_COUNT = 4096
MAX_PANEL_COLUMN_COUNT = 250  # Of random effects, which a serial term makes dense.
# Evenly spaced values are more probably times than others are.
MIN_EVEN_SCORE, MIN_UNEVEN_SCORE = 2.0, 4.0
MIN_LINE_SCORE = 5.0


class SerialStructure(NamedTuple):
    """An order of the rows along which the noise may be correlated."""

    column: Hashable
    group_column: Hashable | None  # With one, each level has a series of its own.
    codes: NDArray[np.integer]  # Each row's index in the series. Rows at one time share it.
    counts: Indices  # Of the rows at each index.
    is_linked: Mask  # Whether each index and the next are in one series.
    is_even: bool

    def compute_excess_score(self, scores: Floats, squares: Floats) -> float:
        """Return the z-score of a test for a latent AR(1) series, minus its threshold.

        `scores` are those of the rows, and `squares` their squares.
        """
        sums, squares = (
            np.bincount(codes := self.codes.astype(np.intp), scores),
            np.bincount(codes, squares),
        )
        links = self.is_linked[:-1] / 2
        statistic = (sums**2 - squares).sum() / 2 + links @ (sums[1:] * sums[:-1])
        variance = squares**2 @ (1 - 1 / self.counts) / 2
        variance += links**2 @ (squares[1:] * squares[:-1])
        threshold = MIN_EVEN_SCORE if self.is_even else MIN_UNEVEN_SCORE
        return float(statistic / math.sqrt(variance + 1e-300)) - threshold


def list_serial_structures(data: AdditiveData, terms: ModelTerms) -> Iterator[SerialStructure]:
    """Yield the covariate of each curve, and each linear one that counts time steps."""
    frame = data.frame
    if (
        data.is_dispersion_known
        or sum(e.block.size for e in terms.effects) > MAX_PANEL_COLUMN_COUNT
    ):
        return
    curves = {
        covariate.name: covariate
        for smooth in terms.smooths
        for covariate in smooth.geometry.covariates
        if smooth.geometry.domain.is_ordered
    }
    encoder = terms.linear.encoder
    linear = [n for n in encoder.input_names if n not in encoder.levels] if encoder else []
    groupings: list[Grouping] = [effect.term.grouping for effect in terms.effects]
    groupings += {smooth.level.grouping: None for smooth in terms.smooths if smooth.level}
    for name, covariate in ({name: Covariate(name) for name in linear} | curves).items():
        codes, counts, is_even = _rank_times(covariate.read_numbers(frame))
        time_count = len(counts)
        is_distinct = counts.max() == 1 or len(frame) > MAX_EXACT_TIME_COUNT
        if time_count >= MIN_TIME_COUNT and (name in curves or (is_even and is_distinct)):
            yield SerialStructure(
                name, None, codes, counts, np.arange(time_count)[::-1] > 0, is_even
            )
        for grouping in groupings if len(frame) <= MAX_EXACT_TIME_COUNT else ():
            keys = grouping.find_codes(frame) * time_count + codes
            keys, *panel = np.unique(keys, return_inverse=True, return_counts=True)
            is_linked = np.append(np.diff(keys // time_count) == 0, False)
            min_length = MIN_CURVE_TIME_COUNT if name in curves else MIN_TIME_COUNT
            is_series = name in curves or (is_even and len(keys) == len(frame))
            if is_series and len(keys) >= min_length * len(grouping.levels):
                yield SerialStructure(name, grouping.name, panel[0], panel[1], is_linked, is_even)


def _rank_times(times: Floats) -> tuple[NDArray[np.integer], Indices, bool]:
    """Return each time's rank, the count of each rank, and whether most gaps are equal."""
    if len(times) <= MAX_EXACT_TIME_COUNT:
        distinct, codes, counts = np.unique(times, return_inverse=True, return_counts=True)
        gaps = np.diff(distinct)
        is_even = len(gaps) and np.mean(np.abs(gaps / np.median(gaps) - 1) < 0.15) > 0.7
        return codes, counts, bool(is_even)
    times -= times.min()
    times *= TIME_CELL_COUNT / (1 + 1e-9) / times.max()
    counts = np.bincount(cells := times.astype(np.int16))
    ranks = cells if counts.all() else ((counts > 0).cumsum(dtype=np.int16) - 1)[cells]
    return ranks, counts[counts > 0], bool(np.ptp(counts) <= 2)


def find_spectral_line(smooth: SmoothBuilder, scores: Floats, basis_size: int) -> int | None:
    """Return the index of a cosine past `basis_size` that the residuals contain, if any."""
    if not (smooth.geometry.domain.is_ordered and smooth.is_adaptive):
        return None
    scores = scores if smooth.rows is None else scores[smooth.rows]
    sums = np.bincount(smooth.spectrum_cells, scores, SPECTRUM_SIZE)
    first, last = basis_size * 3 // 4, min(np.count_nonzero(sums), smooth.geometry.max_size)
    magnitudes = np.abs(dct(sums)[first:last]) / math.sqrt(
        2 * max(scores @ scores, sums @ sums) + 1e-300
    )
    return first + int(magnitudes.argmax()) if magnitudes.max(initial=0) > MIN_LINE_SCORE else None
