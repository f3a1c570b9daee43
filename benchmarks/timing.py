"""Single-threaded timing utilities. Import this module before NumPy."""

import os
import shutil
import subprocess
import sys
import time
import tracemalloc

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

# The result of `measure_tick` when the recorded times of other libraries were measured.
REFERENCE_TICK_SECONDS = 0.023


def measure_cpu_time(function, repeat_count=5):
    """Return the minimum CPU seconds of `function` over `repeat_count` calls, after a warm-up."""
    function()
    times = []
    for _ in range(repeat_count):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def measure_tick():
    """Return the unit of machine speed: the CPU seconds of `log_ndtr` on 10^6 normal values."""
    import numpy as np
    from scipy.special import log_ndtr

    values = np.random.default_rng(0).standard_normal(10**6)
    return measure_cpu_time(lambda: log_ndtr(values))


def run_r(script):
    """Return the output of an R `script`, or None if R is missing or fails."""
    if not (executable := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        return None
    process = subprocess.run([executable, "-e", script], capture_output=True, text=True)
    return None if process.returncode else process.stdout


def time_r_call(setup, call):
    """Return the CPU seconds of an R `call` after a warm-up, or None if R is missing or fails."""
    output = run_r(f"{setup}; invisible({call}); cat(system.time({call})[['user.self']])")
    return output and float(output)


def time_command_on_columns(directory, command, *options, **columns):
    """Return `time_command` on a CSV file of `columns`, each passed as the option of its name."""
    import pandas as pd

    pd.DataFrame(columns).to_csv(path := directory / "in.csv", index=False, float_format="%.6g")
    column_options = [argument for name in columns for argument in (f"--{name}", name)]
    return time_command(command, path, *column_options, *options)


def time_command(*arguments):
    """Return the minimum wall-clock seconds of three runs of `credibly` with `arguments`."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "credibly", *arguments], check=True, capture_output=True
        )
        times.append(time.perf_counter() - start)
    return min(times)


def measure_peak_gigabytes(function):
    """Return the peak memory that `function` allocates, excluding its input and the interpreter."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    return peak
