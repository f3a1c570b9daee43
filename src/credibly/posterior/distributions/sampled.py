"""A function that is known through the draws of a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from credibly._core import Floats
from credibly._numerics.quantiles import compute_quantiles
from credibly._numerics.units import compute_sd
from credibly.spaces.bases.basis import iterate_batches


class SampledFunction(ABC):
    """Each draw is a row of parameters, from which the function can be evaluated anywhere."""

    @abstractmethod
    def sample_parameters(self, draw_count: int | None, rng: np.random.Generator) -> Floats:
        """Return that many draws of the parameters, or all the stored ones for `None`."""

    @abstractmethod
    def evaluate(self, parameters: Floats, coordinates: Floats) -> Floats:
        """Return the function at `coordinates` (columns), for each row of `parameters`."""

    @cached_property
    def stored_parameters(self) -> Floats:
        return self.sample_parameters(None, np.random.default_rng(0))

    @property
    def draw_size(self) -> int:
        return int(self.stored_parameters.shape[1])

    def mean(self, coordinates: Floats) -> Floats:
        return self.summarize(coordinates, lambda values: values.mean(axis=0))

    def sd(self, coordinates: Floats) -> Floats:
        return self.summarize(coordinates, compute_sd)

    def quantiles(self, coordinates: Floats, q: Sequence[float]) -> Floats:
        return self.summarize(coordinates, lambda values: compute_quantiles(values, q))

    def sample(self, coordinates: Floats, draw_count: int, rng: np.random.Generator) -> Floats:
        return self.summarize(coordinates, np.asarray, self.sample_parameters(draw_count, rng))

    def summarize(
        self,
        coordinates: Floats,
        statistic: Callable[[Floats], Floats],
        parameters: Floats | None = None,
    ) -> Floats:
        """Apply `statistic` to the draws (rows) at batches of points, with bounded memory."""
        parameters = self.stored_parameters if parameters is None else parameters
        batches = iterate_batches(len(coordinates), len(parameters))
        results = [statistic(self.evaluate(parameters, coordinates[batch])) for batch in batches]
        return np.concatenate(results, axis=-1)
