"""The dose-influence matrix: dose to each voxel from each beamlet, for many plans at once."""

from dataclasses import dataclass
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from foredose.core.arrays import Floats, Ints, kernel

BYTES_PER_ENTRY = 6
_LEVELS = 65535


@dataclass(frozen=True, eq=False)
class Beam:
    """One beam's columns, compressed. An entry is `scales[column] * root**2`, good to 0.003% of the column's peak."""

    starts: Ints
    voxels: NDArray[np.uint32]
    roots: NDArray[np.uint16]
    scales: Floats
    positions: Ints
    """Each beamlet's place in the beam's eye view: across the leaves' travel, and along it."""

    @classmethod
    def from_sparse(cls, matrix: Any, voxel_of_row: Ints, positions: Ints) -> Self:
        """From a CSC matrix. Rows whose voxel is -1 are dropped."""
        return cls(*_compress(matrix.indptr, matrix.indices, matrix.data, voxel_of_row), positions)

    def main_part(self, voxel_of_row: Ints, share: float) -> Self:
        """The entries above this share of their column's peak, for some of the voxels."""
        kept = np.flatnonzero(self.roots >= _LEVELS * share**0.5)
        voxels = voxel_of_row[self.voxels[kept]]
        kept, voxels = kept[voxels >= 0], voxels[voxels >= 0].astype(np.uint32)
        return type(self)(np.searchsorted(kept, self.starts), voxels, self.roots[kept], self.scales, self.positions)


@dataclass(frozen=True, eq=False)
class Matrix:
    beams: list[Beam]
    voxel_count: int

    def _split(self, per_beamlet: Floats) -> list[Floats]:
        return np.split(per_beamlet, np.cumsum([len(beam.scales) for beam in self.beams[:-1]]))

    @property
    def beamlet_count(self) -> int:
        return sum(len(beam.scales) for beam in self.beams)

    def dose(self, fluence: Floats) -> Floats:
        """(beamlets, plans) to (voxels, plans)."""
        lanes, padded = _in_lanes(fluence)
        dose_gy = np.zeros((self.voxel_count, len(lanes)), np.float32)
        for beam, part in zip(self.beams, self._split(padded), strict=True):
            _forward(beam.starts, beam.voxels, beam.roots, beam.scales, part.ravel(), dose_gy.ravel(), lanes)
        return dose_gy[:, : fluence.shape[1]]

    def back(self, per_voxel: Floats) -> Floats:
        """The transpose: (voxels, plans) to (beamlets, plans)."""
        lanes, padded = _in_lanes(per_voxel)
        result = np.zeros((self.beamlet_count, len(lanes)), np.float32)
        for beam, part in zip(self.beams, self._split(result), strict=True):
            _backward(beam.starts, beam.voxels, beam.roots, beam.scales, padded.ravel(), part.ravel(), lanes)
        return result[:, : per_voxel.shape[1]]

    def neighbours(self, axis: int) -> tuple[Ints, Ints]:
        """The pairs of beamlets that are next to each other along this axis of their beam's eye view."""
        places = np.concatenate(
            [np.column_stack([np.full(len(b.scales), n), b.positions]) for n, b in enumerate(self.beams)]
        )
        order = np.lexsort((places[:, 1 + axis], places[:, 2 - axis], places[:, 0]))
        touch = (np.diff(places[order], axis=0) == np.eye(3)[1 + axis]).all(axis=1)
        return order[:-1][touch], order[1:][touch]

    def complexity(self, fluence: Floats) -> Floats:
        """For each plan, the sum of positive gradients: a sliding window's beam-on time, against an open field's."""
        before, after = self.neighbours(axis=1)
        rises = fluence.copy()
        rises[after] = (fluence[after] - fluence[before]).clip(0)
        slowest = [
            np.max([own[beam.positions[:, 0] == leaf].sum(axis=0) for leaf in set(beam.positions[:, 0])], axis=0)
            for beam, own in zip(self.beams, self._split(rises), strict=True)
        ]
        return np.asarray(np.mean(slowest, axis=0) / fluence.mean(axis=0))


@kernel
def _compress(
    starts: Ints, rows: Ints, values: Floats, voxel_of_row: Ints
) -> tuple[Ints, NDArray[np.uint32], NDArray[np.uint16], Floats]:
    kept_starts, scales = np.zeros(len(starts), np.int64), np.zeros(len(starts) - 1, np.float32)
    voxels, roots = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint16)
    n = 0
    for column in range(len(starts) - 1):
        peak = 1e-20
        for entry in range(starts[column], starts[column + 1]):
            peak = max(peak, values[entry])
        for entry in range(starts[column], starts[column + 1]):
            if voxel_of_row[rows[entry]] >= 0 and values[entry] > 0:
                voxels[n], roots[n] = voxel_of_row[rows[entry]], int(_LEVELS * np.sqrt(values[entry] / peak) + 0.5)
                n += 1
        kept_starts[column + 1], scales[column] = n, peak / _LEVELS**2
    return kept_starts, voxels[:n].copy(), roots[:n].copy(), scales


def _in_lanes(values: Floats) -> tuple[tuple[int, ...], Floats]:
    """Several plans are padded to whole vector registers. The kernels are compiled for the tuple's length."""
    count = values.shape[1] if values.shape[1] == 1 else -(-values.shape[1] // 16) * 16
    padded = np.zeros((len(values), count), np.float32)
    padded[:, : values.shape[1]] = values
    return (0,) * count, padded


@intrinsic  # type: ignore[untyped-decorator]
def _add_scaled(_: Any, total: Any, total_at: Any, factor: Any, values: Any, values_at: Any, lanes: Any) -> Any:
    """`total[total_at:][:n] += factor * values[values_at:][:n]` in vector registers, as a numba loop would not be."""
    vector = ir.VectorType(ir.FloatType(), len(lanes))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, source = (
            builder.bitcast(
                builder.gep(
                    context.make_array(signature.args[i])(context, builder, arguments[i]).data, [arguments[i + 1]]
                ),
                vector.as_pointer(),
            )
            for i in (0, 3)
        )
        factors = ir.Constant(vector, None)
        for lane in range(len(lanes)):
            factors = builder.insert_element(factors, arguments[2], ir.IntType(32)(lane))
        product = builder.fmul(factors, builder.load(source, align=4), flags=("fast",))
        builder.store(builder.fadd(builder.load(target, align=4), product, flags=("fast",)), target, align=4)

    return numba.void(total, numba.int64, numba.float32, values, numba.int64, lanes), generate


@kernel
def _forward(
    starts: Ints, voxels: Ints, roots: Ints, scales: Floats, fluence: Floats, dose: Floats, lanes: tuple[int, ...]
) -> None:
    for column in range(len(scales)):
        for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            root = np.float32(roots[entry])
            _add_scaled(
                dose, voxels[entry] * len(lanes), root * root * scales[column], fluence, column * len(lanes), lanes
            )


@kernel
def _backward(
    starts: Ints, voxels: Ints, roots: Ints, scales: Floats, per_voxel: Floats, result: Floats, lanes: tuple[int, ...]
) -> None:
    for column in range(len(scales)):
        for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            root = np.float32(roots[entry])
            _add_scaled(
                result, column * len(lanes), root * root * scales[column], per_voxel, voxels[entry] * len(lanes), lanes
            )
