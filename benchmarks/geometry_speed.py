"""Time curves and densities on spheres and meshes, against the recorded times of GeometricKernels.

Run: python benchmarks/geometry_speed.py
"""

import tempfile
from pathlib import Path

import timing  # isort: skip
import numpy as np
from sphere_data import (
    ClusterMixture,
    evaluate_reference_function,
    make_fibonacci_lattice,
    make_hull_mesh,
    sample_uniform,
)

import credibly as cr
from credibly.spaces import Circle, Graph, Sphere

GEOMETRIC_KERNELS_SECONDS = {10**3: 0.55, 10**4: 1.6, 10**5: 11.6, "mesh": 9.2}


def main():
    tick = timing.measure_tick()
    rng = np.random.default_rng(0)
    print(f"tick: {tick:.4f} s")

    def print_timing(label, function, competitor_seconds=None, measure_memory=False):
        elapsed = timing.measure_cpu_time(function, 1)
        comparison = ""
        if competitor_seconds:
            speedup = competitor_seconds * tick / timing.REFERENCE_TICK_SECONDS / elapsed
            comparison = f"  {speedup:.1f} x GeometricKernels"
        peak = f"  peak {timing.measure_peak_gigabytes(function):.2f} GB" if measure_memory else ""
        print(f"{label:<46}{elapsed:7.2f} s{comparison}{peak}", flush=True)

    test_points = sample_uniform(2000, rng)
    for n in (10**3, 10**4, 10**5, 10**6):
        x = sample_uniform(n, rng)
        y = evaluate_reference_function(x) + rng.normal(size=n) / 10
        fit = lambda x=x, y=y: cr.curve(x, y, space=Sphere())  # noqa: E731
        print_timing(
            f"sphere, n = {n:,}",
            lambda fit=fit: fit().mean(test_points),
            GEOMETRIC_KERNELS_SECONDS.get(n),
            measure_memory=n == 10**6,
        )
        print_timing("  with the band", lambda fit=fit: fit().band())
    angles = rng.uniform(0, 360, 10**6)
    y = np.exp(np.sin(np.radians(3 * angles))) + rng.normal(size=10**6)
    print_timing(
        "circle, n = 1,000,000, with the band",
        lambda: cr.curve(angles, y, space=Circle(360)).band(),
    )
    for n in (10**3, 10**5, 10**6):
        x = ClusterMixture([(0.3, 300), (0.2, 50), (0.3, 10)], rng).rvs(n, rng)
        print_timing(
            f"density, n = {n:,}",
            lambda x=x: cr.density(x, space=Sphere(), rng=0).mean(test_points),
        )
    print_timing("  with the band", lambda: cr.density(x[: 10**5], space=Sphere(), rng=0).band())

    for size in (10**4, 10**5):
        vertices = make_fibonacci_lattice(size)
        observed = rng.choice(size, 2000, replace=False)
        y = evaluate_reference_function(vertices[observed]) + rng.normal(size=2000) / 10
        mesh = make_hull_mesh(vertices)
        edges = mesh._weights > 0
        for name, make_space in (
            ("mesh", lambda m=mesh: type(m)(m.vertices, m.faces)),
            ("graph", lambda e=edges: Graph(e)),
        ):

            def fit_on_new_space(make_space=make_space, observed=observed, y=y):
                return cr.curve(observed, y, space=make_space()).mean()

            if size == 10**4 or name == "mesh":
                print_timing(
                    f"{name} of {size:,} vertices",
                    fit_on_new_space,
                    GEOMETRIC_KERNELS_SECONDS["mesh"] if size == 10**4 else None,
                    measure_memory=size > 10**4,
                )
        print_timing(
            "  a later fit",
            lambda mesh=mesh, observed=observed, y=y: cr.curve(observed, y, space=mesh).mean(),
        )
    lon, lat = Sphere.to_degrees(test_points)
    with tempfile.TemporaryDirectory() as directory:
        elapsed = timing.time_command_on_columns(Path(directory), "curve", lon=lon, lat=lat, y=y)
    print(f"command line, 2,000 rows: {elapsed:.2f} s")


if __name__ == "__main__":
    main()
