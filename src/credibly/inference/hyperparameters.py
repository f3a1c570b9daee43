"""A posterior over a grid of hyperparameters, evaluated only near its modes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Protocol

from credibly.design.terms import GridIndex, Hyperparameter


class WeightedFit(Protocol):
    @property
    def log_weight(self) -> float:
        """The log of the prior weight times the marginal likelihood."""


class HyperparameterGrid[Fit: WeightedFit](ABC):
    """A cache of fits by grid index. Each fit is expensive, so only probable ones are computed."""

    def __init__(self, hyperparameters: Sequence[Hyperparameter]) -> None:
        self.hyperparameters = hyperparameters
        self.visited: dict[GridIndex, Fit] = {}
        self._log_weights: dict[GridIndex, float] = {}

    @abstractmethod
    def _fit(self, index: GridIndex) -> Fit: ...

    @abstractmethod
    def contains(self, index: GridIndex) -> bool: ...

    @property
    def mode_index(self) -> GridIndex:
        """The most probable index so far."""
        return max(self._log_weights, key=self._log_weights.__getitem__)

    @property
    def best(self) -> Fit:
        """The fit at `mode_index`."""
        return self.visited[self.mode_index]

    def get_log_posterior(self, index: GridIndex) -> float:
        """Return the unnormalised log posterior at `index`, fitting there if necessary."""
        if index not in self.visited:
            self.visited[index] = self._fit(index)
            self._log_weights[index] = self.visited[index].log_weight
        return self._log_weights[index]

    def find_local_mode(self, index: GridIndex, *, discrete_only: bool = False) -> GridIndex:
        """Ascend from `index`, doubling the stride along a continuous axis while that helps."""
        while True:
            current = self.get_log_posterior(index)
            for axis, better in self._iterate_neighbors(index):
                is_continuous = self.hyperparameters[axis].is_continuous
                is_allowed = not (is_continuous and discrete_only)
                if is_allowed and self.get_log_posterior(better) > current:
                    break
            else:
                return index
            while (
                is_continuous
                and self.contains(further := _shift(better, axis, better[axis] - index[axis]))
                and self.get_log_posterior(further) > self.get_log_posterior(better)
            ):
                better = further
            index = better

    def expand_around_mode(self, depth: float = 3.0) -> list[Fit]:
        """Fit every neighbour of an index within `depth` of the best, and return all the fits."""
        expanded: set[GridIndex] = set()
        while True:
            floor = self._log_weights[self.mode_index] - depth
            pending = {i for i, weight in self._log_weights.items() if weight > floor} - expanded
            if not pending:
                return [self.visited[index] for index in sorted(self.visited)]
            expanded.add(index := max(pending, key=self._log_weights.__getitem__))
            for _, neighbor in self._iterate_neighbors(index):
                self.get_log_posterior(neighbor)

    def _iterate_neighbors(self, index: GridIndex) -> Iterator[tuple[int, GridIndex]]:
        pairs = ((axis, _shift(index, axis, s)) for axis in range(len(index)) for s in (1, -1))
        return (pair for pair in pairs if self.contains(pair[1]))


def _shift(index: GridIndex, axis: int, step: int) -> GridIndex:
    return (*index[:axis], index[axis] + step, *index[axis + 1 :])
