"""Simulation of time series with the fitted spectrum, at a shift drawn from the posterior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, rfft, rfftfreq

from credibly._core import Floats
from credibly.models.shift.data import CommonSignal
from credibly.models.shift.periodic import DelayLikelihood
from credibly.posterior import CoverageIndicators, ShiftPosterior, interval_contains


@dataclass(frozen=True, eq=False)
class ShiftSimulator:
    """The `CoverageSimulator` of `align` and `symmetry_center`."""

    series: Sequence[Floats]  # Without missing samples.
    signal: CommonSignal
    likelihood: DelayLikelihood
    refit: Callable[..., ShiftPosterior]
    description = (
        "the filtered signal plus white noise of the fitted sd, with the same missing samples"
    )

    @property
    def row_count(self) -> int:
        return max(map(len, self.series))

    def __call__(
        self, post: ShiftPosterior, level: float, rng: np.random.Generator
    ) -> CoverageIndicators:
        shift = float(post.sample(draws=1, rng=rng)[0])
        spectra, noise_coherence = self.likelihood.spectra, self.likelihood.noise_coherence
        lengths = [len(row) for row in self.series]
        source = lengths.index(self.row_count)
        # A nonperiodic series is extended by reflection.
        extended = np.pad(
            self.series[source],
            (0, 0 if self.signal.periodic else self.row_count),
            mode="symmetric",
        )
        frequencies = rfftfreq(len(extended))
        snr = np.interp(
            frequencies * spectra.period,
            np.arange(1, spectra.snr.shape[1] + 1),
            spectra.snr[source],
        )
        # Draw the signal conditional on the longer series: the Wiener filter plus its error.
        wiener_gains = (snr + noise_coherence) / (snr + 1)
        errors = rfft(rng.normal(0, self.signal.noise_sds[source], len(extended)))
        dft = wiener_gains * rfft(extended) + errors * np.sqrt(wiener_gains * (1 - noise_coherence))
        phase_rates = -2j * math.pi * frequencies
        if spectra.is_mirrored:
            dfts = [(dft * np.exp(-phase_rates * post.mode())).real * np.exp(phase_rates * shift)]
        else:
            response = self.signal.gain * np.exp(phase_rates * shift)
            dfts = [dft / response, dft] if source else [dft, dft * response]
        if (coherence := self.likelihood.signal_coherence) < 1:
            phases = np.exp(2j * math.pi * rng.random(len(frequencies)))
            dfts[-1] = dfts[-1] * (coherence + math.sqrt(1 - coherence**2) * phases)
        sds = math.sqrt(1 - noise_coherence) * self.signal.noise_sds[: len(dfts), None]
        series = rng.normal(irfft(dfts, len(extended))[:, : self.row_count], sds)
        pairs = zip(self.signal.series, series, strict=True)
        refit = self.refit(
            *(np.where(np.isnan(old), np.nan, new[: len(old)]) for old, new in pairs)
        )
        return {"interval": interval_contains(refit.interval(level=level), shift)}
