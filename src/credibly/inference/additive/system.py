"""The posterior of all coefficients under a normal likelihood, at fixed hyperparameters.

The last term may be *banded*: a random effect or a serial process with very many coefficients,
whose own precision is a band matrix. It is eliminated first, at a cost linear in its size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
lazy from scipy.linalg import lapack

from credibly._core import Floats
from credibly._core.matrices import to_dense
from credibly.design.additive.blocks import (
    CrossProducts,
    DesignBlock,
    get_column_slices,
)
from credibly.design.additive.priors import CoefficientPrior, PriorPrecision
from credibly.spaces.bases.basis import iterate_batches
lazy from credibly.inference.additive.kernels import invert_within_band

RIDGE = 1e-13  # Relative. It outweighs rounding error where the columns are nearly collinear.


@dataclass(frozen=True, eq=False)
class AdditiveDesign:
    """The block and the prior of each term."""

    blocks: Sequence[DesignBlock]
    priors: Sequence[CoefficientPrior]
    band_width: int = 0  # The number of diagonals of the last term, or 0 if it is not banded.

    @cached_property
    def columns(self) -> list[slice]:
        return get_column_slices(self.blocks)

    @property
    def dense_blocks(self) -> Sequence[DesignBlock]:
        return self.blocks[:-1] if self.band_width else self.blocks

    @property
    def dense_size(self) -> int:
        return int(self.columns[len(self.dense_blocks) - 1].stop)

    @property
    def size(self) -> int:
        return int(self.columns[-1].stop)


class NormalSystem(NamedTuple):
    """The log likelihood scoresᵀβ − βᵀ G β / 2, with G in three parts."""

    gram: Floats  # Of the dense terms.
    cross: Floats  # Between the banded term (rows) and the dense ones.
    band: Floats  # Of the banded term.
    scores: Floats

    @classmethod
    def from_rows(cls, design: AdditiveDesign, products: CrossProducts) -> NormalSystem:
        """Sum the rows' log likelihoods, products.values · η − products.weights · η² / 2."""
        blocks, columns, size = design.dense_blocks, design.columns, design.dense_size
        gram = np.empty((size, size), order="F")
        for i, left in enumerate(blocks):
            for j, right in enumerate(blocks[: i + 1]):
                product = to_dense(products.compute(left, right))
                gram[columns[i], columns[j]], gram[columns[j], columns[i]] = product, product.T
        cross = np.zeros((design.size - size, size), order="F")
        band = np.zeros((design.band_width, len(cross)))
        if design.band_width:
            last = design.blocks[-1]
            for j, right in enumerate(blocks):
                cross[:, columns[j]] = to_dense(products.compute(last, right))
            own = products.compute(last, last)
            for offset in range(design.band_width):
                band[offset, : last.size - offset] = own.diagonal(offset)
        return cls(
            gram,
            cross,
            band,
            np.concatenate([products.compute_scores(block) for block in design.blocks]),
        )


class ConditionalPosterior:
    """The factorization H = L Lᵀ of the posterior precision, G / dispersion + the priors'.

    The coefficients are L⁻ᵀ (`whitened_mean` + z) for standard normal z. Matrices that the methods
    take and return have one coefficient in each row.
    """

    def __init__(
        self,
        design: AdditiveDesign,
        system: NormalSystem,
        precisions: Sequence[PriorPrecision],
        dispersion: float,
    ) -> None:
        self.design, self.precisions = design, precisions
        self._dense_size = size = len(system.gram)
        matrix = system.gram / dispersion
        flat = matrix.ravel("F")  # A view.
        flat[:: size + 1] *= 1 + RIDGE
        for (band, _), columns in zip(precisions, design.columns, strict=True):
            for offset, diagonal in enumerate(band if columns.start < size else ()):
                start, count = columns.start * (size + 1) + offset, len(diagonal) - offset
                flat[start :: size + 1][:count] += diagonal[:count]
        self.log_determinant = 0.0
        if design.band_width:
            band = system.band / dispersion + precisions[-1].band
            self._band_factor = _require_factor(*lapack.dpbtrf(band, lower=1))
            self._cross_factor = self._solve_band(system.cross, "N") / dispersion
            matrix -= self._cross_factor.T @ self._cross_factor
            self.log_determinant += 2 * float(np.log(self._band_factor[0]).sum())
        self._factor = _require_factor(*lapack.dpotrf(matrix, lower=1, overwrite_a=1))
        self.log_determinant += 2 * float(np.log(self._factor.diagonal()).sum())
        self.whitened_mean = self.whiten(system.scores[:, None] / dispersion)[:, 0]

    @cached_property
    def mean(self) -> Floats:
        return self.unwhiten(self.whitened_mean[:, None])[:, 0]

    def whiten(self, gradients: Floats) -> Floats:
        """Multiply by L⁻¹, which converts a gradient in the coefficients to one in z."""
        dense, banded = gradients[: self._dense_size], gradients[self._dense_size :]
        if self.design.band_width:
            banded = self._solve_band(banded, "N")
            dense = dense - self._cross_factor.T @ banded
        return np.concatenate([lapack.dtrtrs(self._factor, dense, lower=1)[0], banded])

    def unwhiten(self, z: Floats) -> Floats:
        """Multiply by L⁻ᵀ."""
        dense: Floats = lapack.dtrtrs(self._factor, z[: self._dense_size], lower=1, trans=1)[0]
        if not self.design.band_width:
            return dense
        banded = self._solve_band(z[self._dense_size :] - self._cross_factor @ dense, "T")
        return np.concatenate([dense, banded])

    @cached_property
    def covariance_bands(self) -> list[Floats]:
        """Each term's posterior covariance, within the band of its prior precision."""
        bands = []
        for (band, _), columns in zip(self.precisions, self.design.columns, strict=True):
            if columns.start < self._dense_size:
                loadings, covariance = self._inverse_factor.T[columns], np.zeros(band.shape)
            else:
                loadings = self._regression @ self._inverse_factor.T
                covariance = self._band_inverse.copy()
            for offset, diagonal in enumerate(covariance):
                count = len(loadings) - offset
                diagonal[:count] += np.einsum("ij,ij->i", loadings[offset:], loadings[:count])
            bands.append(covariance)
        return bands

    def compute_effective_dofs(self) -> list[float]:
        """Return the effective number of parameters of each term."""
        pairs = zip(self.precisions, self.covariance_bands, strict=True)
        return [band.shape[1] - sum_band_products(band, other) for (band, _), other in pairs]

    def compute_row_variances(self, blocks: Sequence[DesignBlock]) -> Floats:
        """Return the posterior variance of the predictor in each row of `blocks`."""
        variances = np.zeros(blocks[0].rows.shape[0])
        for rows in iterate_batches(len(variances), self._dense_size):
            batch = [block.take(rows) for block in blocks]
            dense = np.hstack([b.to_dense() for b in batch[: len(self.design.dense_blocks)]])
            if self.design.band_width:
                last = batch[-1].rows
                dense -= last @ self._regression
                # A row's coefficients are adjacent, so all their covariances are in the band.
                values = last.data.reshape(len(dense), -1)
                columns = last.indices.reshape(values.shape)
                for offset in range(width := values.shape[1]):
                    covariances = self._band_inverse[offset, columns[:, : width - offset]]
                    terms = covariances * values[:, offset:] * values[:, : width - offset]
                    variances[rows] += (2 if offset else 1) * terms.sum(axis=1)
            loadings = dense @ self._inverse_factor.T
            variances[rows] += np.einsum("ij,ij->i", loadings, loadings)
        return variances

    def bound_row_sds(self) -> Floats:
        """Return an upper bound on the predictor's sd in every row: the sum of the terms' sds."""
        total: Floats = np.zeros(())
        for block, columns, band in zip(
            self.design.blocks, self.design.columns, self.covariance_bands, strict=True
        ):
            if isinstance(block.rows, np.ndarray) or block.basis is not None:
                loadings = self._inverse_factor[:, columns]
                matrix = block.rows if block.basis is None else block.basis
                variances = np.einsum("ij,ij->i", matrix @ (loadings.T @ loadings), matrix)
                sds = np.sqrt(np.abs(variances))
                total = total + (sds if block.basis is None else block.rows @ sds)
            else:
                total = total + abs(block.rows) @ np.sqrt(band[0])
        return total

    @cached_property
    def _inverse_factor(self) -> Floats:
        return np.asarray(lapack.dtrtri(self._factor, lower=1)[0])

    @cached_property
    def _regression(self) -> Floats:
        """Minus the slope of the banded coefficients' conditional mean in the dense ones."""
        return self._solve_band(self._cross_factor, "T")

    @cached_property
    def _band_inverse(self) -> Floats:
        return invert_within_band(np.asfortranarray(self._band_factor))

    def _solve_band(self, values: Floats, transpose: Literal["N", "T"]) -> Floats:
        return np.asarray(lapack.dtbtrs(self._band_factor, values, uplo="L", trans=transpose)[0])


def sum_band_products(left: Floats, right: Floats) -> float:
    """Return the trace of the product of two symmetric matrices in band storage."""
    diagonal = float(left[0] @ right[0])
    return diagonal if len(left) == 1 else 2 * float(np.vdot(left, right)) - diagonal


def get_outer_band(vector: Floats, width: int) -> Floats:
    """Return the band of the outer product of `vector` with itself."""
    band = np.zeros((width, len(vector)))
    for offset in range(width):
        band[offset, : len(vector) - offset] = vector[offset:] * vector[: len(vector) - offset]
    return band


def _require_factor(factor: Floats, status: int) -> Floats:
    if status or not math.isfinite(factor[0, -1] + factor[-1, -1]):
        raise np.linalg.LinAlgError("The posterior precision is not positive definite.")
    return factor
