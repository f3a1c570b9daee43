"""Error and coverage of the default curves and densities on spaces.

Run: python benchmarks/geometry_accuracy.py [replications] [seed] [curves|densities|reference]
"""

import sys

import timing  # noqa: F401  # isort: skip
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation
from sphere_data import (
    ClusterMixture,
    evaluate_reference_function,
    make_fibonacci_lattice,
    make_hull_mesh,
    sample_uniform,
)

import credibly as cr
from credibly.spaces import Circle, Sphere

GEOMETRIC_KERNELS_ERRORS = {10**3: 0.033, 10**4: 0.012, 10**5: 0.0043, "mesh": 0.024}
SPHERE_FUNCTIONS = {
    "dipole": lambda x, y, z: x,
    "waves": lambda x, y, z: np.sin(4 * x + y) * np.cos(3 * z),
    "ridge": lambda x, y, z: 2 / (1 + 12 * z * z),
    "front": lambda x, y, z: np.tanh(4 * (z - x * y)),
    "bumps": lambda x, y, z: np.exp(8 * (x - 1)) - 2 * np.exp(30 * (y - 1)),
}
CIRCLE_FUNCTIONS = {
    "sine": np.sin,
    "peak": lambda t: 2 * np.exp(10 * (np.cos(t) - 1)),
    "warped": lambda t: np.sin(3 * t + 2 * np.sin(t)),
    "kinks": lambda t: np.abs(np.sin(t)) * 2,
}


def score_posterior(post, test_points, truth):
    low, high = post.band(test_points)
    covers = np.all((low <= truth) & (truth <= high))
    return {
        "error": np.sqrt(np.mean((post.mean(test_points) - truth) ** 2)),
        "covers": covers,
        "width": np.mean(high - low),
    }


def score_reference_cases(replications, rng):
    test_points = sample_uniform(5000, rng)
    vertices = make_fibonacci_lattice(10**4)
    mesh = make_hull_mesh(vertices)
    for case, competitor_error in GEOMETRIC_KERNELS_ERRORS.items():
        errors = []
        for _ in range(replications // 4):
            x = (
                rng.choice(10**4, 2000, replace=False)
                if case == "mesh"
                else sample_uniform(case, rng)
            )
            y = (
                evaluate_reference_function(vertices[x] if case == "mesh" else x)
                + rng.normal(size=len(x)) / 10
            )
            post = cr.curve(x, y, space=mesh if case == "mesh" else Sphere())
            estimates, locations = (
                (post.mean(), vertices) if case == "mesh" else (post.mean(test_points), test_points)
            )
            errors.append(
                np.sqrt(np.mean((estimates - evaluate_reference_function(locations)) ** 2))
            )
        yield (
            str(case),
            [{"error": error, "over peer": error / competitor_error} for error in errors],
        )


def score_curves(replications, rng):
    def score_on_sphere(truth, n, cap=False):
        points = sample_uniform(n + 4000, rng) * ([0.1, 0.1, 0] if cap else 1)
        f = truth(*(10 * points[:, [0, 1, 0]] if cap else points).T)
        points[:, 2] += cap * np.sqrt(1 - np.minimum(np.sum(points[:, :2] ** 2, axis=1), 1))
        points = Rotation.random(rng=rng).apply(points)
        post = cr.curve(points[:n], f[:n] + 0.3 * rng.normal(size=n), space=Sphere())
        return score_posterior(post, points[n:], f[n:])

    def score_on_circle(truth, n):
        x = rng.uniform(0, 2 * np.pi, n)
        test_points = np.linspace(0, 2 * np.pi, 1000)
        post = cr.curve(x, truth(x) + 0.3 * rng.normal(size=n), space=Circle(2 * np.pi))
        return score_posterior(post, test_points, truth(test_points))

    for n in (200, 3000):
        for functions, score_replication in (
            (SPHERE_FUNCTIONS, score_on_sphere),
            (CIRCLE_FUNCTIONS, score_on_circle),
        ):
            for name, truth in functions.items():
                yield f"{name}, n = {n}", [score_replication(truth, n) for _ in range(replications)]
    yield (
        "waves in a cap",
        [score_on_sphere(SPHERE_FUNCTIONS["waves"], 1000, cap=True) for _ in range(replications)],
    )


def compute_best_kernel_error(x, truth, nodes, weights):
    """Return the minimum squared error of a von Mises–Fisher kernel estimate, in harmonics."""
    from scipy.special import ive

    count = 101**2
    sphere = Sphere()
    degrees = np.sqrt(np.arange(count)).astype(int)
    harmonic_sums = sum(
        sphere.eigenfunctions(batch, count).sum(axis=0)
        for batch in np.array_split(x, len(x) // 500 + 1)
    )
    mass_batches = np.array_split(weights * truth, 100)
    true_coefficients = sum(
        masses @ sphere.eigenfunctions(batch, count)
        for masses, batch in zip(mass_batches, np.array_split(nodes, 100), strict=True)
    )
    kappas = np.geomspace(3, 3e4, 80)[:, None]
    damping = (ive(np.arange(101) + 0.5, kappas) / ive(0.5, kappas))[:, degrees]
    # Degrees above 100 are omitted, which underestimates the kernel estimate's error.
    return np.sum((damping * harmonic_sums / len(x) - true_coefficients) ** 2, axis=1).min()


def score_densities(replications, rng):
    nodes, weights = Sphere().quadrature(101**2 // 2)

    def score_replication(components, n, axis_ratio):
        # Scaling one axis and renormalizing gives clusters that are not von Mises–Fisher.
        mixture = ClusterMixture(components, rng)
        axis_scales = np.array([1, 1, axis_ratio])
        x = mixture.rvs(n, rng) / axis_scales
        x /= np.linalg.norm(x, axis=1)[:, None]
        norms = np.linalg.norm(nodes * axis_scales, axis=1)
        truth = mixture.pdf(nodes * axis_scales / norms[:, None]) * axis_ratio / norms**3
        post = cr.density(x, space=Sphere(), rng=rng)
        error = weights @ (post.mean(nodes) - truth) ** 2
        low, high = post.band(nodes[::5])
        return {
            "over kernel": error / compute_best_kernel_error(x, truth, nodes, weights),
            "covers": np.all((low <= truth[::5]) & (truth[::5] <= high)),
            "area": 5 * weights[::5] @ (high - low),
        }

    for name, components in {
        "tight": [(0.3, 300), (0.2, 50), (0.3, 10)],
        "wide": [(0.5, 3), (0.5, 6)],
    }.items():
        for n, axis_ratio in ((1000, 1), (1000, 1.8), (10**5, 1), (10**5, 1.8)):
            count = replications // (2 if n < 10**4 else 10)
            yield (
                f"{name}, n = {n}, axis ratio {axis_ratio}",
                [score_replication(components, n, axis_ratio) for _ in range(count)],
            )


SECTIONS = {
    "reference": score_reference_cases,
    "curves": score_curves,
    "densities": score_densities,
}


def main(replications="40", seed="0", section_filter=""):
    for section, score_cases in SECTIONS.items():
        if section_filter in section:
            for name, rows in score_cases(int(replications), np.random.default_rng(int(seed))):
                means = pd.DataFrame(rows).mean().items()
                print(f"{name:<34}", *(f"{key} {value:.3g} " for key, value in means), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
