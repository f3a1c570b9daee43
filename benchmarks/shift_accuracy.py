"""The error of `align` and `symmetry_center` relative to the Cramér–Rao bound, and coverage.

Run: python benchmarks/shift_accuracy.py [replications] [seed]
"""

import sys

import timing  # noqa: F401  # isort: skip
import numpy as np
import pandas as pd

import credibly as cr

TIMES = np.arange(1024.0)


def sample_pulse(_):
    return lambda t: np.exp(-((t - 500) ** 2) / 800)


def make_wave_sampler(max_frequency, decay):
    """Return a sampler of random sums of cosines, which are not periodic on `TIMES`."""

    def sample_signal(rng):
        frequencies, phases = rng.uniform(0.002, max_frequency, 150), rng.uniform(0, 2 * np.pi, 150)
        amplitudes = frequencies**-decay / np.sqrt(np.sum(frequencies ** (-2 * decay)) / 2)
        return lambda t: np.cos(t[:, None] * frequencies + phases) @ amplitudes

    return sample_signal


# The arguments of `score_delay`. The second channel's noise sd is before its gain.
DELAY_CASES = {
    "pulse, noise 0.02": (sample_pulse, 0.02, 0.02, 1),
    "pulse, noise 0.3": (sample_pulse, 0.3, 0.3, 1),
    "pulse, gain 5, noise 0.02 and 0.2": (sample_pulse, 0.02, 0.2, 5),
    "step": (lambda _: lambda t: np.tanh((t - 450) / 15), 0.1, 0.1, 1),
    "chirp": (
        lambda _: lambda t: np.sin(t * t / 4000) * np.exp(-((t - 500) ** 2) / 5e4),
        0.5,
        0.5,
        1,
    ),
    "smooth record": (make_wave_sampler(0.15, 0), 0.1, 0.1, 0.5),
    "wandering record": (make_wave_sampler(1.0, 1), 0.05, 0.05, 1),
    "broadband record": (make_wave_sampler(3.0, 0), 0.5, 0.5, 1),
}
# The lengths of the series, the sign of the gain, and the range of the delay.
LAYOUTS = {
    "negative gain": ((1024, 1024), -1, (-40, 40)),
    "1,024 and 300 samples": ((1024, 300), 1, (-360, -340)),
    "700 and 3,000 samples": ((700, 3000), 1, (100, 2200)),
}
# The expected counts.
COUNT_CASES = {
    f"counts, peak {peak}, sd {sd}": lambda t, peak=peak, sd=sd: (
        peak * np.exp(-(((t - 500) / sd) ** 2) / 2)
    )
    for peak, sd in ((50, 20), (5, 20), (5, 10), (5, 5), (2, 20))
}
# The arguments of `score_center`.
CENTER_CASES = {
    "centre of a pulse, noise 0.02": (lambda u: np.exp(-u * u / 800), 0.02),
    "centre of a pulse, noise 0.3": (lambda u: np.exp(-u * u / 800), 0.3),
    "centre of two peaks": (lambda u: 1 / (1 + (np.abs(u) - 90) ** 2 / 300), 0.2),
}


def score_posterior(post, shift, variance):
    low, high = post.interval()
    return {"error over bound": (post.mean() - shift) ** 2 / variance, "covers": low < shift < high}


def compute_information(signal, t):
    return np.sum((signal(t + 5e-4) - signal(t - 5e-4)) ** 2) * 1e6


def score_delay(sample_signal, first_sd, second_sd, gain, rng):
    signal = sample_signal(rng)
    shift = rng.uniform(-40, 40)
    y = signal(TIMES) + first_sd * rng.normal(size=1024)
    z = 7 + gain * (signal(TIMES - shift) + second_sd * rng.normal(size=1024))
    overlap = TIMES[(TIMES + shift >= 0) & (TIMES + shift < 1024)]
    return score_posterior(
        cr.align(y, z), shift, (first_sd**2 + second_sd**2) / compute_information(signal, overlap)
    )


def score_layout(counts, sign, delay_range, rng):
    signal, shift = sample_pulse(rng), rng.uniform(*delay_range)
    y, z = signal(np.arange(counts[0])), sign * signal(np.arange(counts[1]) - shift)
    post = cr.align(rng.normal(y, 0.1), rng.normal(z, 0.1))
    return score_posterior(post, shift, 0.02 / compute_information(signal, TIMES))


def score_counts(intensity, rng):
    shift = rng.uniform(-40, 40)
    post = cr.align(rng.poisson(intensity(TIMES)), rng.poisson(intensity(TIMES - shift)))
    return score_posterior(
        post, shift, 0.5 / compute_information(lambda t: intensity(t) ** 0.5, TIMES)
    )


def score_center(signal, noise_sd, rng):
    shift = rng.uniform(400, 600)
    offsets = (TIMES - shift + 512) % 1024 - 512
    post = cr.symmetry_center(signal(offsets) + noise_sd * rng.normal(size=1024))
    return score_posterior(post, shift, noise_sd**2 / compute_information(signal, offsets))


def main(replications=400, seed=0):
    rng = np.random.default_rng(seed)
    rows = {}
    for cases, score_replication in (
        (DELAY_CASES, score_delay),
        (LAYOUTS, score_layout),
        ({name: [case] for name, case in COUNT_CASES.items()}, score_counts),
        (CENTER_CASES, score_center),
    ):
        for name, case in cases.items():
            means = pd.DataFrame(
                [score_replication(*case, rng) for _ in range(replications)]
            ).mean()
            rows[name] = means ** [0.5, 1]  # The error becomes a root mean square.
    print(pd.DataFrame(rows).T.round(3).to_string())
    for name, transform in (("white noises", np.asarray), ("random walks", np.cumsum)):
        posts = (cr.align(*map(transform, rng.normal(size=(2, 1024)))) for _ in range(replications))
        narrow_fraction = np.mean([np.ptp(post.interval()) < 100 for post in posts])
        print(f"Unrelated {name}: {narrow_fraction:.1%} of intervals are under 100 wide")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
