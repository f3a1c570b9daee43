"""The default prior on a log density and on a space: a series whose spectrum decays at any rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly._core import Floats
from credibly.priors.base import BasisOptions
from credibly.priors.heat import HeatKernel
from credibly.priors.series import Series

MATERN_ORDER = 8


@dataclass(frozen=True)
class Matern(HeatKernel):
    """The heat kernel averaged over gamma-distributed times: variances (1 + time · λ / 8)⁻⁸.

    Functions on a surface usually have features of several sizes, which one time fits less well.
    """

    def _evaluate_spectrum(self, eigenvalues: Floats) -> Floats:
        return np.asarray((1 + (self.time or 0.0) * eigenvalues / MATERN_ORDER) ** -MATERN_ORDER)


@dataclass(frozen=True, repr=False)
class AdaptiveSpectralPrior(Series):
    """A mixture over the grid of `Series()` and heat kernels, from long times to short.

    A power law suits kinks and rough functions, but narrow smooth peaks would force it to be rough.
    """

    def __repr__(self) -> str:
        return "a series of any smoothness"

    def get_hyperparameter_grid(self, options: BasisOptions) -> list[tuple[Any, float]]:
        heat_kernels: list[HeatKernel]
        if options.space:
            heat_kernels = [
                prior for prior, _ in reversed(Matern().get_hyperparameter_grid(options))
            ]
        else:
            octaves = np.arange(4, 2 * options.basis_size.bit_length() - 1) / 2
            heat_kernels = [HeatKernel(time) for time in (4**-octaves).tolist()]
        return [
            *Series().get_hyperparameter_grid(options),
            *((prior, 0.0) for prior in heat_kernels),
        ]
