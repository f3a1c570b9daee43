"""The posterior under any symmetric unimodal prior, by adaptive quadrature."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from credibly._core import Floats, Indices, InputError, Mask
from credibly._numerics import normal
from credibly._numerics.roots import solve_increasing

LIKELIHOOD_HALF_WIDTH = 9.5  # The likelihood is below e⁻⁴⁵ of its peak this far from it.
TOLERANCE = 1e-12
BLOCK_SIZE = 640  # Panels at a time: their work arrays stay in the cache.


def _build_lobatto_rule(size: int) -> tuple[Floats, Floats, Floats]:
    """Return nodes and weights on [0, 1], and the map from values to two last Legendre terms."""
    nodes = np.r_[-1.0, legendre.Legendre.basis(size - 1).deriv().roots().real, 1.0]
    transform = np.linalg.inv(legendre.legvander(nodes, size - 1)).astype(np.float64)
    return (nodes + 1) / 2, transform[0], transform[-2:]


# A rule that includes its ends cannot miss a peak at the edge of a panel.
NODES, WEIGHTS, LAST_TERMS = _build_lobatto_rule(20)
INTERPOLATION_WEIGHTS = np.column_stack([1 - NODES, NODES])
SUM_WEIGHTS = np.vstack([WEIGHTS, WEIGHTS * NODES, WEIGHTS * NODES**2, LAST_TERMS])


class Panels(NamedTuple):
    """Intervals anchor + [low, high] of θ. The anchor keeps their precision when z is huge."""

    owner: Indices
    anchor: Floats
    low: Floats
    high: Floats

    def take(self, rows: Indices | Mask | slice) -> Panels:
        return Panels(self.owner[rows], self.anchor[rows], self.low[rows], self.high[rows])

    def bisect(self) -> Panels:
        """Split each panel in two; geometrically near zero, where the prior may have a cusp."""
        owner, anchor, low, high = self
        by_ratio = np.where(low == 0, high / 8, np.sqrt(np.abs(low)) * np.sqrt(np.abs(high)))
        cut = np.where((anchor == 0) & (8 * low < high), by_ratio, (low + high) / 2)
        return _concatenate_panels(
            [Panels(owner, anchor, low, cut), Panels(owner, anchor, cut, high)]
        )


def _concatenate_panels(panel_sets: list[Panels]) -> Panels:
    return Panels(*map(np.concatenate, zip(*panel_sets, strict=True)))


class QuadraturePositivePart:
    """The distribution of θ given θ > 0, whose density is proportional to φ(z − θ) g(θ / scale).

    `log_standard_pdf` is log g on [0, `bound`], beyond which g is zero.
    """

    def __init__(
        self, log_standard_pdf: Callable[[Floats], Floats], bound: float, scale: Floats, z: Floats
    ) -> None:
        self._log_standard_pdf = log_standard_pdf
        self._scale = np.broadcast_to(scale, z.shape)
        self._peak, self._slope = np.maximum(z, 0), np.minimum(z, 0)
        self._panels, (log_masses, self._means, self._variances) = self._refine(
            self._build_initial_panels(bound * self._scale)
        )
        self._fractions, self._log_total = self._normalize(log_masses, self._panels.owner)
        self.log_mass: Floats = self._log_total + normal.log_pdf(self._slope) - np.log(scale)

    def moments(self) -> tuple[Floats, Floats]:
        # Rounding error would exceed the variation of the density.
        if (is_imprecise := self._log_total < -1e13).any():
            raise InputError(
                f"A value {self._peak[is_imprecise].max():.3g} standard errors from zero is too "
                "far into "
                "this slab's tail to compute. Use a heavier-tailed slab, such as Laplace."
            )
        owner, anchor = self._panels.owner, self._panels.anchor

        def average(values: Floats) -> Floats:
            return np.bincount(owner, self._fractions * values, len(self._peak)).astype(np.float64)

        origin = np.where(average(np.sign(anchor)) > 0.5, self._peak, 0.0)
        offsets = (anchor - origin[owner]) + self._means
        mean = average(offsets)
        return origin + mean, average(self._variances + (offsets - mean[owner]) ** 2)

    def evaluate_tail(self, t: Floats, indices: Indices) -> tuple[Floats, Floats]:
        rows, upper_tails = self._descending_panels
        rows, upper_tails = rows[indices], upper_tails[indices]
        lows = (self._panels.anchor + self._panels.low)[rows]
        # Rows are padded with panels of no mass.
        is_candidate = (np.diff(upper_tails) > 0) & (lows <= t[:, None])
        position = np.arange(len(t)), is_candidate.argmax(axis=1)
        panels = self._panels.take(rows[position])
        low = np.clip(t - panels.anchor, panels.low, panels.high)
        mass, density = self._integrate_partially(panels._replace(low=low))
        is_inside = is_candidate[position]
        return np.where(is_inside, upper_tails[position] + mass, 1.0), is_inside * density

    def _integrate_partially(self, panels: Panels) -> tuple[Floats, Floats]:
        """Return the probability of each of `panels`, and the density at its left end."""
        log_densities = self._log_density(panels) - self._log_total[panels.owner]
        # The cap matters only where rounding dominates huge logarithms.
        densities = np.exp(np.minimum(log_densities, 300))
        return (panels.high - panels.low) * (WEIGHTS @ densities), densities[0]

    def isf(self, p: Floats, indices: Indices) -> Floats:
        row, upper_tails = self._find_panel(p, indices)
        panels, fraction = self._panels.take(row), self._fractions[row]
        target_mass = np.minimum(p - upper_tails, fraction)

        def evaluate_residual(t: Floats, active: Indices) -> tuple[Floats, Floats]:
            mass, density = self._integrate_partially(panels.take(active)._replace(low=t))
            return (target_mass[active] - mass) / p[active], density / p[active]

        start = panels.high - (panels.high - panels.low) * target_mass / fraction
        return panels.anchor + solve_increasing(evaluate_residual, panels.low, panels.high, start)

    def sample(self, indices: Indices, rng: np.random.Generator) -> Floats:
        """Draw a panel by its mass, then a point in it by rejection: far faster than inversion."""
        row = self._find_panel(rng.random(len(indices)), indices)[0]
        values = np.empty(len(indices))
        pending = np.arange(len(indices))
        while pending.size:
            panels = self._panels.take(row[pending])
            offsets = rng.uniform(panels.low, panels.high)
            log_densities = self._log_density(
                panels._replace(low=offsets), INTERPOLATION_WEIGHTS[:1]
            )[0]
            accepted = log_densities - self._log_density_bounds[row[pending]] > -rng.exponential(
                size=len(pending)
            )
            values[pending[accepted]] = (panels.anchor + offsets)[accepted]
            pending = pending[~accepted]
        return values

    def _find_panel(self, p: Floats, indices: Indices) -> tuple[Indices, Floats]:
        """Return the panel where the survival function reaches `p`, and its value at the right."""
        rows, upper_tails = self._descending_panels
        rank, target = np.zeros(len(indices), np.intp), p * upper_tails[indices, -1]
        for upper_tail in upper_tails.T[1:-1]:
            rank += upper_tail[indices] < target
        return rows[indices, rank], upper_tails[indices, rank]

    @cached_property
    def _log_density_bounds(self) -> Floats:
        """An upper bound of the log density on each panel, from its values at the nodes."""
        return np.asarray(self._log_density(self._panels).max(axis=0) + 0.25)

    @cached_property
    def _descending_panels(self) -> tuple[Indices, Floats]:
        """Each value's panels from right to left, and the probability to the right of each."""
        owner, anchor, low, _ = self._panels
        order = np.lexsort((-low, -anchor, owner))
        order = order[self._fractions[order] > 1e-30]
        owner = owner[order]
        rank = np.arange(len(order)) - np.searchsorted(owner, owner)
        rows = np.zeros((len(self._peak), rank.max(initial=0) + 1), np.intp)
        fractions = np.zeros((len(rows), rows.shape[1] + 1))
        rows[owner, rank], fractions[owner, rank + 1] = order, self._fractions[order]
        return rows, fractions.cumsum(axis=1)

    def _build_initial_panels(self, end: Floats) -> Panels:
        """Return panels cut at the scale of the prior and around the peak of the likelihood."""
        peak, owners = self._peak[:, None], np.arange(len(self._peak))
        half_width = LIKELIHOOD_HALF_WIDTH**2 / (
            np.hypot(self._slope, LIKELIHOOD_HALF_WIDTH) - self._slope
        )
        is_separated = self._peak > 2 * LIKELIHOOD_HALF_WIDTH
        peak_offsets = np.array([-LIKELIHOOD_HALF_WIDTH, -4, 0, 4, LIKELIHOOD_HALF_WIDTH])
        near_end = np.minimum(np.where(is_separated, self._peak / 2, self._peak + half_width), end)
        near = np.sort(np.column_stack([0 * half_width, self._scale, peak + peak_offsets[1:]]))
        far = np.column_stack([-peak / 2, 0 * peak + peak_offsets])
        panel_sets = []
        for anchor, cuts in (
            (0 * half_width, np.clip(near, 0, near_end[:, None])),
            (self._peak, np.minimum(far, (end - self._peak)[:, None]) * is_separated[:, None]),
        ):
            owner = np.repeat(owners, cuts.shape[1] - 1)
            panel_sets.append(
                Panels(owner, anchor[owner], cuts[:, :-1].ravel(), cuts[:, 1:].ravel())
            )
        panels = _concatenate_panels(panel_sets)
        return panels.take(panels.low < panels.high)

    def _refine(self, panels: Panels) -> tuple[Panels, Floats]:
        """Split panels until each integral is accurate; return their log mass and moments."""
        sums = self._integrate(panels)
        finished, finished_sums = [], []
        while True:
            log_total = self._normalize(sums[0], panels.owner)[1]
            is_inaccurate = sums[3] > log_total[panels.owner] + np.log(TOLERANCE)
            active = (
                np.bincount(panels.owner[is_inaccurate], minlength=len(log_total))[panels.owner] > 0
            )
            done, retained = np.flatnonzero(~active), np.flatnonzero(active & ~is_inaccurate)
            finished.append(panels.take(done))
            finished_sums.append(sums[:3].take(done, axis=1))
            if not is_inaccurate.any():
                return _concatenate_panels(finished), np.hstack(finished_sums)
            halves = panels.take(np.flatnonzero(is_inaccurate)).bisect()
            panels = _concatenate_panels([panels.take(retained), halves])
            sums = np.hstack([sums.take(retained, axis=1), self._integrate(halves)])

    def _integrate(self, panels: Panels) -> Floats:
        """Return four rows: each panel's log mass, mean offset, variance and log error."""
        starts = range(0, max(len(panels.owner), 1), BLOCK_SIZE)
        blocks = [
            self._compute_sums(panels.take(slice(start, start + BLOCK_SIZE))) for start in starts
        ]
        maximum, end_maximum, minimum, mass, first, second, *last_terms = np.hstack(blocks)
        width, mean = panels.high - panels.low, first / mass
        log_mass = maximum + np.log(width * mass)
        # The rule is exact to twice the degree of the last terms, so its error is near their
        # square, except at a cusp. Nothing is gained below the rounding of the logarithms.
        last_size = np.abs(last_terms).sum(axis=0) / mass + 1e-300
        at_zero = (panels.low == 0) & (panels.anchor == 0)
        log_error = log_mass + np.where(at_zero, np.log(last_size / 10), 1.75 * np.log(last_size))
        log_error[(maximum > end_maximum) & (last_size > 0.1)] = (
            np.inf
        )  # A peak between nodes may be far higher.
        rounding = 1e-15 * (1 + np.abs(maximum))
        flat = (last_size < rounding) | (maximum - minimum < 30 * rounding)
        log_error[flat | (width < 1e-14 * np.abs(panels.high))] = -np.inf
        variance = width**2 * np.maximum(second / mass - mean**2, 0)
        return np.array([log_mass, panels.low + width * mean, variance, log_error])

    def _compute_sums(self, panels: Panels) -> Floats:
        log_densities = self._log_density(panels)
        maximum = log_densities.max(axis=0)
        extremes = [
            maximum,
            np.maximum(log_densities[0], log_densities[-1]),
            log_densities.min(axis=0),
        ]
        log_densities -= maximum
        return np.vstack(
            [
                *extremes,
                SUM_WEIGHTS
                @ np.exp(np.maximum(log_densities, -100, out=log_densities), out=log_densities),
            ]
        )

    def _log_density(self, panels: Panels, nodes: Floats = INTERPOLATION_WEIGHTS) -> Floats:
        """Return the unnormalised log density at the nodes (rows) of each panel (columns)."""
        owner, end_maximum = panels.owner, np.array([panels.low, panels.high])
        with np.errstate(over="ignore"):
            log_densities = self._log_standard_pdf(
                nodes @ ((panels.anchor + end_maximum) / self._scale[owner])
            )
        # Where z < 0 the peak is at zero, so that the residual is θ itself.
        residual = nodes @ ((panels.anchor - self._peak[owner]) + end_maximum)
        log_densities += residual * (self._slope[owner] - residual / 2)
        return np.maximum(log_densities, -1e300, out=log_densities)

    def _normalize(self, log_masses: Floats, owner: Indices) -> tuple[Floats, Floats]:
        """Return each panel's fraction of its owner's mass, and the log of that mass."""
        maximum = np.full(len(self._peak), -np.inf)
        np.maximum.at(maximum, owner, log_masses)
        masses = np.exp(log_masses - maximum[owner])
        totals = np.maximum(np.bincount(owner, masses, len(maximum)), 1.0)
        return masses / totals[owner], maximum + np.log(totals)
