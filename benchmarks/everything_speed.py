"""Time every fit, prior and method, in Python, on the command line and through the estimators.

Each is timed at two sizes, a factor of ten apart, on data that no default was tuned on. Arguments
select the sections: fits, methods, estimators, commands.
"""

import inspect
import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from timing import measure_peak_gigabytes, measure_tick, time_command

# isort: split
import matplotlib
import numpy as np
import pandas as pd

import credibly as cr
from credibly import priors, spaces
from credibly.estimators import CurveRegressor, DensityEstimator, SparseRegressor

matplotlib.use("agg")
warnings.simplefilter("ignore")

SLABS = [
    priors.Laplace(),
    priors.Normal(),
    priors.Cauchy(),
    priors.QuasiCauchy(),
    priors.StudentT(4),
    priors.ExpPower(0.7),
    priors.PolynomialTail(4),
    priors.StretchedExponential(0.3),
]
SIZE_PRIORS = [
    priors.Binomial(),
    priors.BetaBinomial(1, 9),
    priors.Complexity(1, 3),
    priors.PowerComplexity(1, 1),
]
GAUSSIAN_PRIORS = [
    priors.Series(1),
    priors.CustomSeries(np.arange(1.0, 41) ** -1.5),
    priors.BrownianMotion(),
    priors.RiemannLiouville(),
    priors.SquaredExponential(),
    priors.HeatKernel(),
]
PRODUCT_PRIORS = [
    priors.Wavelet(),
    priors.Wavelet(1, law=priors.Laplace()),
    priors.Wavelet(1, 4, priors.Uniform()),
    priors.SparseWavelet(),
    priors.Series(1, law=priors.Laplace()),
]
DENSITY_PRIORS = [
    priors.Histogram(),
    priors.PolyaTree(),
    priors.Bernstein(),
    priors.GaussianMixture(),
    priors.BetaMixture(),
]


def simulate_table(n):
    """Return a DataFrame of `n` rows, with columns for every model."""
    rng = np.random.default_rng(n)
    x = rng.random(n)
    t = np.arange(n) / n
    a, b = rng.normal(size=(2, n))
    event_times = rng.weibull(1.4, n) * np.exp(-a / 3)
    censoring_times = rng.uniform(0, 3, n)
    lon, lat = np.degrees(rng.vonmises(1, 1, n)), np.degrees(np.arcsin(2 * x - 1))
    columns = {
        "x": x,
        "y": np.tanh(9 * x - 3) + x**2 + rng.normal(0, 0.4, n),
        "estimate": rng.normal(rng.standard_t(3, n) * 3 * (x < 0.04)),
        "signal": rng.normal(4 * np.floor(5 * t**2) + np.cos(31 * t)),
        "amount": np.where(x < 0.3, rng.normal(9, 1, n), rng.gamma(4, 1, n)),
        "first": rng.normal(np.sinc(24 * (t - 0.4)), 0.1),
        "second": rng.normal(np.sinc(24 * (t - 0.43)), 0.1),
    }
    other_columns = {
        "a": a,
        "b": b,
        "time": np.minimum(event_times, censoring_times),
        "event": event_times < censoring_times,
    }
    return pd.DataFrame(columns | other_columns | {"lon": lon, "lat": lat})


def prepare_regression(n, **options):
    """Return a callable that fits a regression with `n` columns and `n // 5` rows."""
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n // 5, n)) + rng.normal(size=(n // 5, 1)) / 2
    y = X[:, :40:8] @ [1, -1, 0.8, 0.6, -0.5] + rng.normal(size=len(X))
    return partial(cr.sparse_regression, X, y, rng=0, **options)


def make_preparer(function, *columns, **fixed_options):
    """Return a `prepare` function that binds `function` to `columns` of the simulated table."""

    def prepare(n, **options):
        frame = simulate_table(n)
        return partial(
            function, *(frame[name].to_numpy() for name in columns), **fixed_options, **options
        )

    return prepare


def prepare_white_noise(n, prior=GAUSSIAN_PRIORS[0]):
    ranks = np.arange(1.0, n + 1)
    observations = np.sin(ranks**2) * ranks**-1.7 + np.random.default_rng(n).normal(size=n) / 100
    return partial(cr.white_noise, observations, 100**2, prior=prior)


def prepare_cox(n, **options):
    return partial(cr.cox, simulate_table(n), "a + b", time="time", event="event", rng=0, **options)


def make_sphere_preparer(function, *columns):
    def prepare(n):
        frame = simulate_table(n)
        sphere = spaces.Sphere()
        points = sphere.from_degrees(lon=frame.lon, lat=frame.lat)
        return partial(function, points, *(frame[name] for name in columns), space=sphere, rng=0)

    return prepare


def prepare_mesh_curve(n):
    from scipy.spatial import Delaunay

    points = simulate_table(n)[["x", "a"]].to_numpy()
    faces = Delaunay(points).simplices
    y = simulate_table(n).y
    return lambda: cr.curve(np.arange(n), y, space=spaces.Mesh(points, faces))


def make_option_sets(name, choices):
    return [{name: choice} for choice in choices]


class FitCase(NamedTuple):
    """A model to time, with its defaults and with each of `option_sets`."""

    prepare: Callable  # Takes a size and options, and returns a callable that runs the fit.
    n: int  # The smaller size.
    option_sets: Sequence[dict] = ()


FITS = {
    "sparse_means": FitCase(
        make_preparer(cr.sparse_means, "estimate", se=1),
        10**4,
        make_option_sets("slab", [*SLABS, priors.Uniform()])
        + make_option_sets("size_prior", SIZE_PRIORS),
    ),
    "sparse_regression": FitCase(
        prepare_regression,
        300,
        make_option_sets("slab", SLABS) + make_option_sets("size_prior", SIZE_PRIORS[1:]),
    ),
    "curve": FitCase(
        make_preparer(cr.curve, "x", "y"),
        2000,
        make_option_sets("prior", GAUSSIAN_PRIORS + PRODUCT_PRIORS),
    ),
    "curve on a circle": FitCase(
        make_preparer(cr.curve, "lon", "y", space=spaces.Circle(360)), 2000
    ),
    "curve on the sphere": FitCase(make_sphere_preparer(cr.curve, "y"), 2000),
    "curve on a mesh": FitCase(prepare_mesh_curve, 500),
    "white_noise": FitCase(
        prepare_white_noise,
        1024,
        make_option_sets("prior", GAUSSIAN_PRIORS[1:3] + GAUSSIAN_PRIORS[5:] + PRODUCT_PRIORS),
    ),
    "denoise": FitCase(
        make_preparer(cr.denoise, "signal"), 2000, make_option_sets("prior", PRODUCT_PRIORS)
    ),
    "density": FitCase(
        make_preparer(cr.density, "amount", rng=0),
        2000,
        make_option_sets("prior", DENSITY_PRIORS + GAUSSIAN_PRIORS + PRODUCT_PRIORS),
    ),
    "density on the sphere": FitCase(make_sphere_preparer(cr.density), 2000),
    "distribution": FitCase(make_preparer(cr.distribution, "amount"), 2000),
    "cox": FitCase(
        prepare_cox,
        1000,
        make_option_sets("prior", [*GAUSSIAN_PRIORS, *PRODUCT_PRIORS[:2], DENSITY_PRIORS[0]]),
    ),
    "align": FitCase(
        make_preparer(cr.align, "first", "second"),
        2000,
        make_option_sets("prior", GAUSSIAN_PRIORS[:2]),
    ),
    "symmetry_center": FitCase(
        make_preparer(cr.symmetry_center, "first"),
        2000,
        make_option_sets("prior", GAUSSIAN_PRIORS[:2]),
    ),
}

METHOD_ARGUMENTS = {
    "quantile": {"q": 0.1},
    "functional": {"fn": lambda grid, values: values.max()},
    "population_quantile": {"q": 0.3},
    "probability": {"above": 5},
    "log_score": {"x": lambda post: post.grid},
    "least_favourable": {"at": [0.5]},
    "cdf": {"at": [0.0]},
    "predict": {"X": lambda post: np.ones((1000, len(post.mean())))},
}

COMMANDS = {
    "means": "--value estimate --se 1",
    "regress": "--y y --x x a b amount lon lat",
    "curve": "--x x --y y",
    "denoise": "--value signal",
    "density": "--value amount",
    "cox": "--time time --event event --formula a+b",
    "align": "--reference first --delayed second",
}


def time_once(function):
    start = time.process_time()
    function()
    return time.process_time() - start


def measure_min_time(function):
    """Return the minimum CPU seconds of `function`, with fewer repeats the slower it is."""
    first_seconds = time_once(function)
    return (
        first_seconds
        if first_seconds > 12
        else min(time_once(function) for _ in range(1 if first_seconds > 0.3 else 3))
    )


def print_row(name, small, large, *extra_cells):
    cells = "".join(f"{value:>9}" for value in extra_cells)
    print(f"{name[:78]:78}{small:9.3f}{large:9.3f}{large / (small + 1e-4):7.1f}{cells}", flush=True)


def print_heading(title, *extra_cells):
    cells = "".join(f"{value:>9}" for value in extra_cells)
    print(f"\n{title:78}{'n':>9}{'10 n':>9}{'growth':>7}{cells}")


def summarize_fit(fit):
    return fit().summary()


def benchmark_fits():
    print_heading("Seconds for the fit and its summary", "GB")
    for name, (prepare, n, option_sets) in FITS.items():
        for options in [{}, *option_sets]:
            small, large = (
                partial(summarize_fit, prepare(size, **options)) for size in (n, 10 * n)
            )
            label = f"{name}, n = {n:,}" + "".join(f", {value}" for value in options.values())
            memory = "" if options else f"{measure_peak_gigabytes(large):.2f}"
            print_row(
                label.replace("=None", ""), measure_min_time(small), measure_min_time(large), memory
            )


def time_first_call(pickled, method):
    """Return the CPU seconds of `method` on a newly unpickled posterior."""
    post = pickle.loads(pickled)
    parameters = inspect.signature(getattr(post, method)).parameters
    arguments = METHOD_ARGUMENTS.get("predict" if "X" in parameters else method, {})
    arguments = {
        name: value(post) if callable(value) and name != "fn" else value
        for name, value in arguments.items()
    }
    seconds = time_once(partial(getattr(post, method), **arguments))
    matplotlib.pyplot.close("all")
    return seconds


def benchmark_methods():
    import matplotlib.pyplot  # noqa: F401

    print_heading("Seconds for a first call, where over 0.02")
    for name, (prepare, n, _) in FITS.items():
        posts = [prepare(size)() for size in (n, 10 * n)]
        pickled = [pickle.dumps(post) for post in posts]
        for method, _ in inspect.getmembers(type(posts[0]), inspect.isfunction):
            try:
                if not method.startswith("_"):
                    time_first_call(pickled[0], method)
                    small, large = (time_first_call(payload, method) for payload in pickled)
                    if max(small, large) > 0.02:
                        print_row(f"{name}: {method}", small, large)
            except cr.InputError as error:
                print(f"{name}: {method} raised InputError. {error}"[:100])


def benchmark_estimators():
    print_heading("Seconds to fit and predict; and at 10 n, over the function's fit", "ratio")
    timings = {name: [] for name in ("sparse_regression", "curve", "density")}
    for factor in (1, 10):
        frame = simulate_table(2000 * factor)
        X, y = prepare_regression(300 * factor).args
        x, amounts = frame[["x"]], frame[["amount"]]
        sparse, density = SparseRegressor(random_state=0), DensityEstimator(random_state=0)
        for times, model, data in zip(
            timings.values(),
            (sparse, CurveRegressor(), density),
            ((X, y), (x, frame.y), (amounts,)),
            strict=True,
        ):
            times.append(
                measure_min_time(lambda model=model, data=data: model.fit(*data).score(*data))
            )
    for name, times in timings.items():
        prepare, n, _ = FITS[name]
        print_row(name, *times, f"{times[1] / measure_min_time(prepare(10 * n)):.2f}")


def time_python(*arguments, **environment):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, env=os.environ | environment
    )
    return time.perf_counter() - start


def benchmark_commands():
    for module in ("credibly", "scipy.stats"):
        print(
            f"import {module}: {min(time_python('-c', f'import {module}') for _ in range(7)):.2f} s"
        )
    print_heading(
        "Wall-clock seconds for a command, n = 10,000; and with an empty JIT cache", "first"
    )
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory, f"{n}.csv") for n in (10**4, 10**5)]
        for file in files:
            simulate_table(int(file.stem)).to_csv(file, index=False, float_format="%.6g")
        for name, options in COMMANDS.items():
            cache = {"NUMBA_CACHE_DIR": str(Path(directory, name))}
            first_seconds = time_python("-m", "credibly", name, files[0], *options.split(), **cache)
            print_row(
                name,
                *(time_command(name, file, *options.split()) for file in files),
                f"{first_seconds:.1f}",
            )


SECTIONS = {
    "fits": benchmark_fits,
    "methods": benchmark_methods,
    "estimators": benchmark_estimators,
    "commands": benchmark_commands,
}

if __name__ == "__main__":
    print(f"Tick: {measure_tick():.3f} s")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
