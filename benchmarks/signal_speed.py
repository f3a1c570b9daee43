"""Time `denoise`. The recorded time of shift-averaged EbayesThresh is scaled to this machine.

Run: python benchmarks/signal_speed.py
"""

import tempfile
from pathlib import Path

import timing  # isort: skip
import numpy as np
import pywt

import credibly as cr
from credibly import priors

EBAYESTHRESH_SECONDS = 0.060  # At n = 1,024.


def simulate_signal(n):
    signal = pywt.data.demo_signal("Doppler", n)
    return 7 * signal / signal.std() + np.random.default_rng(n).standard_normal(n)


def main():
    tick = timing.measure_tick()
    print(f"tick: {tick:.4f} s")

    def print_timing(name, y, method="mean", repeat_count=3, **options):
        elapsed = timing.measure_cpu_time(
            lambda: getattr(cr.denoise(y, **options), method)(), repeat_count
        )
        print(f"n = {len(y):<10,}{method:<8}{name:<40}{elapsed:8.3f} s")
        return elapsed

    short_signal, long_signal = simulate_signal(1024), simulate_signal(2**20)
    elapsed = print_timing("default", short_signal, repeat_count=9)
    speedup = EBAYESTHRESH_SECONDS * tick / timing.REFERENCE_TICK_SECONDS / elapsed
    print(f"  {speedup:.1f} x EbayesThresh")
    print_timing("default", short_signal, "band")
    print_timing("default", short_signal, "sample")
    for prior in (
        priors.SparseWavelet(),
        priors.Wavelet(),
        priors.Wavelet(1, law=priors.StudentT(4)),
    ):
        name = type(prior).__name__ + (" with Student's t" if getattr(prior, "law", None) else "")
        print_timing(name, short_signal, prior=prior, repeat_count=1)
        print_timing(name, short_signal, "band", prior=prior, repeat_count=1)
        print_timing(name, long_signal, prior=prior, repeat_count=1)
    print_timing("default", simulate_signal(2**17))
    peak = timing.measure_peak_gigabytes(lambda: cr.denoise(long_signal).mean())
    print_timing(f"default, peak {peak:.2f} GB", long_signal, repeat_count=1)
    print_timing("default", long_signal, "band", repeat_count=1)
    with tempfile.TemporaryDirectory() as directory:
        elapsed = timing.time_command_on_columns(Path(directory), "denoise", value=short_signal)
    print(f"command line, 1,024 rows: {elapsed:.3f} s")


if __name__ == "__main__":
    main()
