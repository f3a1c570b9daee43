"""Hamiltonian Monte Carlo, preconditioned by Gaussian approximations and exact whatever they are.

A position is the index of a model and the standard normal z of that model's approximation. If the
approximation were exact, z would only rotate in phase space, so only the remainder is integrated
numerically (Shahbaba and others, 2014). A move to another model keeps z, which leaves the function
nearly unchanged. All chains advance together, as matrix products.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from credibly._core import Floats, Indices
from credibly.inference.mcmc.runner import DEFAULT_CRITERIA, ConvergenceCriteria
from credibly.inference.mcmc.trace import Segment

MAX_STEP_COUNT = 256  # In one trajectory.
MIN_STEP_SIZE = 0.3  # A smaller adapted step indicates a poor preconditioner.
MAX_PRECONDITIONER_UPDATES = 2
RIDGE = 0.01  # Added to the covariances from which the preconditioner is updated.
MAX_ENERGY_ERROR = 1000.0  # A trajectory that exceeds it is a divergence.


class SamplerSettings(NamedTuple):
    chain_count: int = 8
    warmup_count: int = 40
    target_acceptance: float = 0.85
    model_move_interval: int = 1  # Transitions between proposals of another model.
    criteria: ConvergenceCriteria = DEFAULT_CRITERIA


DEFAULT_SETTINGS = SamplerSettings()


class Position(NamedTuple):
    """One row for each chain."""

    models: Indices
    z: Floats
    coefficients: Floats
    remainder: Floats  # The log posterior, minus the log density of the approximation.
    gradient: Floats  # Of the remainder, in z.


class HMCState(NamedTuple):
    position: Position
    iteration: int = 0


class Transition(NamedTuple):
    state: HMCState
    acceptance: float  # The mean acceptance probability of the trajectories.
    divergence_count: int


class Target(Protocol):
    """A posterior over models and their coefficients, in the coordinates z."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of models, and the length of z."""

    @property
    def gradient_cost(self) -> float:
        """The cost of one call of `evaluate`, as a fraction of the limit on computation."""

    def evaluate(self, models: Indices, z: Floats) -> Position: ...

    def propose_models(self, chain_count: int, rng: np.random.Generator) -> Indices: ...

    def reparameterize(self, shift: Floats, matrix: Floats) -> Self:
        """Return a single model's target in the coordinates u for which z = shift + matrix u."""


@dataclass(frozen=True, eq=False)
class HMCKernel:
    """Its draws are the index of a model, followed by the coefficients padded with zeros."""

    target: Target
    chain_count: int
    model_move_interval: int
    step_size: float = 0.8

    @property
    def step_count(self) -> int:
        """For about a quarter rotation, which would give an independent draw of a Gaussian."""
        return min(math.ceil(1.52 / self.step_size), MAX_STEP_COUNT)

    def run(
        self, state: HMCState, draw_count: int, thinning: int, rng: np.random.Generator
    ) -> Segment[HMCState]:
        draws = np.empty((draw_count, self.chain_count, 1 + self.target.shape[1]))
        divergence_count = 0
        for draw in draws:
            for _ in range(thinning):
                state, _, divergences = self.step(state, rng)
                divergence_count += divergences
            draw[:, 0], draw[:, 1:] = state.position.models, state.position.coefficients
        gradient_count = self.step_count + (self.target.shape[0] > 1) / self.model_move_interval
        cost = draw_count * thinning * gradient_count * self.target.gradient_cost
        return Segment(state, draws, cost, divergence_count)

    @np.errstate(all="ignore")  # A divergent proposal overflows, and is rejected.
    def step(self, state: HMCState, rng: np.random.Generator) -> Transition:
        position = state.position
        iteration = state.iteration + 1
        if self.target.shape[0] > 1 and iteration % self.model_move_interval == 0:
            models = self.target.propose_models(self.chain_count, rng)
            proposal = self.target.evaluate(models, position.z)
            position, _ = _accept(position, proposal, proposal.remainder - position.remainder, rng)
        proposal, log_ratios = self._integrate_trajectory(position, rng)
        position, acceptance = _accept(position, proposal, log_ratios, rng)
        divergence_count = int(np.count_nonzero(~(log_ratios > -MAX_ENERGY_ERROR)))
        return Transition(HMCState(position, iteration), acceptance, divergence_count)

    def _integrate_trajectory(
        self, start: Position, rng: np.random.Generator
    ) -> tuple[Position, Floats]:
        """Return the end of a trajectory, and the log Metropolis ratios."""
        momentum = rng.standard_normal(start.z.shape)
        initial_energy = (start.z**2 + momentum**2).sum(axis=1)
        # Jitter frees a chain from a region where the usual step size is unstable.
        jitter = rng.uniform(0.6, 1.4, (self.chain_count, 1))
        step_size = min(self.step_size, math.pi / 2 / self.step_count) * jitter
        cos, sin = np.cos(step_size), np.sin(step_size)
        end = start
        for _ in range(self.step_count):
            momentum += step_size / 2 * end.gradient
            z, momentum = cos * end.z + sin * momentum, cos * momentum - sin * end.z
            end = self.target.evaluate(start.models, z)
            momentum += step_size / 2 * end.gradient
        energy_change = (end.z**2 + momentum**2).sum(axis=1) - initial_energy
        return end, end.remainder - start.remainder - energy_change / 2


def warm_up(
    target: Target, settings: SamplerSettings, rng: np.random.Generator
) -> tuple[HMCKernel, HMCState]:
    """Start the chains at the modes, and adapt the step size and any poor preconditioner."""
    kernel = HMCKernel(target, settings.chain_count, settings.model_move_interval)
    models = target.propose_models(settings.chain_count, rng)
    state = HMCState(target.evaluate(models, np.zeros((len(models), target.shape[1]))))
    kernel, state = _adapt_step_size(kernel, state, settings, rng)
    for _ in range(MAX_PRECONDITIONER_UPDATES):
        if target.shape[0] == 1 and kernel.step_size < MIN_STEP_SIZE:
            kernel, state = _adapt_preconditioner(kernel, state, rng)
            kernel, state = _adapt_step_size(kernel, state, settings, rng)
    return kernel, state


def _adapt_step_size(
    kernel: HMCKernel, state: HMCState, settings: SamplerSettings, rng: np.random.Generator
) -> tuple[HMCKernel, HMCState]:
    """Adapt by stochastic approximation, and average the second half of the iterates."""
    log_step_sizes = []
    for iteration in range(settings.warmup_count):
        state, acceptance, _ = kernel.step(state, rng)
        change = 4 * (acceptance - settings.target_acceptance) / (iteration + 4) ** 0.6
        kernel = replace(kernel, step_size=min(kernel.step_size * math.exp(change), math.pi / 2))
        log_step_sizes.append(math.log(kernel.step_size))
    step_size = math.exp(np.mean(log_step_sizes[settings.warmup_count // 2 :]))
    return replace(kernel, step_size=step_size), state


def _adapt_preconditioner(
    kernel: HMCKernel, state: HMCState, rng: np.random.Generator
) -> tuple[HMCKernel, HMCState]:
    """Fit the approximation to draws, which a posterior far from Gaussian needs.

    The covariance is the geometric mean of that of the draws and the inverse of that of their
    gradients, which is exact for a Gaussian however the draws are distributed.
    """
    dimension = kernel.target.shape[1]
    history = []
    for _ in range(max(2 * dimension // kernel.chain_count, 60)):
        state = kernel.step(state, rng).state
        history.append([state.position.z, state.position.gradient - state.position.z])
    z, gradients = np.hstack(history)
    covariance, precision = (np.cov(x.T) + RIDGE * np.eye(dimension) for x in (z, gradients))
    cholesky_factor = np.linalg.cholesky(covariance)
    values, vectors = np.linalg.eigh(cholesky_factor.T @ precision @ cholesky_factor)
    values = np.maximum(values, RIDGE**2)  # Only rounding error makes them smaller.
    shift, matrix = z.mean(axis=0), cholesky_factor @ vectors * values**-0.25
    target = kernel.target.reparameterize(shift, matrix)
    new_z = np.linalg.solve(matrix, (state.position.z - shift).T).T
    position = target.evaluate(state.position.models, new_z)
    return replace(kernel, target=target), state._replace(position=position)


def _accept(
    current: Position, proposal: Position, log_ratios: Floats, rng: np.random.Generator
) -> tuple[Position, float]:
    """Return the position after a Metropolis step, and the mean acceptance probability."""
    probabilities = np.fmax(np.exp(np.minimum(log_ratios, 0)), 0)
    is_accepted = rng.random(len(log_ratios)) < probabilities
    pairs = zip(current, proposal, strict=True)
    position = Position(*(np.where(is_accepted, new.T, old.T).T for old, new in pairs))
    return position, float(probabilities.mean())
