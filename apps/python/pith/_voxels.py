"""Point clouds."""

import ctypes
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pith._arrays import Array
from pith._library import Error, VoxelOptions, Voxels, call, library
from pith._native import run_command


def dense_points(points: object, columns: int | None = None) -> Array:
    array = np.asarray(points)
    if array.ndim != 2 or array.dtype.kind != "f" or columns not in (None, array.shape[1]):
        raise Error(f"points are floats of shape [N,{columns or 'columns'}], not {array.dtype} {list(array.shape)}")
    return np.ascontiguousarray(array, np.float32)


def read_points(path: "str | os.PathLike[str]", fields: Sequence[str] = ()) -> Array:
    """Reads a PCD or PLY file as float32 [N, columns]. `fields` is as for `pith points --fields`."""
    chosen = [f"--fields={fields if isinstance(fields, str) else ','.join(map(str, fields))}"] if fields else []
    with tempfile.TemporaryDirectory(prefix="pith-") as folder:
        run_command(["points", *chosen, "-o", Path(folder, "points.npy"), "--", path], lambda _: None)
        return np.load(Path(folder, "points.npy"))


def voxelize(
    points: object, voxel_size: Sequence[float], point_range: Sequence[float], max_points: int, max_voxels: int
) -> tuple[Array, Array, Array]:
    """Groups points [N, columns] into voxels, as spconv's PointToVoxel does.

    The size is x, y, z, and the range the lowest x, y and z, then the highest. Returns each voxel's points
    [V, max_points, columns], padded with zeros; its coordinates [V, 3] as z, y, x; and its number of points [V].
    """
    return voxelize_with_ids(points, voxel_size, point_range, max_points, max_voxels)[:3]


def voxelize_with_ids(
    points: object, voxel_size: Sequence[float], point_range: Sequence[float], max_points: int, max_voxels: int
) -> tuple[Array, Array, Array, Array]:
    """As `voxelize`, and then each point's voxel [N], which is -1 if it has none."""
    array = dense_points(points)
    if len(voxel_size) != 3 or len(point_range) != 6:
        raise Error("voxel_size has 3 numbers, and point_range 6")
    limits = [max(0, min(limit, 2**31 - 1)) for limit in (max_points, max_voxels)]
    options = VoxelOptions(ctypes.sizeof(VoxelOptions), tuple(voxel_size), tuple(point_range), *limits, array.shape[1])
    result = ctypes.POINTER(Voxels)()
    voxelizer = library.pith_voxelizer_create()
    try:
        call(
            library.pith_voxelizer_run,
            voxelizer,
            array.ctypes.data,
            len(array),
            ctypes.byref(options),
            ctypes.byref(result),
        )
        voxels = result.contents
        stacked = np.empty((voxels.count, limits[0], array.shape[1]), np.float32)
        cells, sizes = np.empty((voxels.count, 3), np.int32), np.empty(voxels.count, np.int32)
        results = stacked, cells, sizes, np.empty(len(array), np.int32)
        sources = voxels.points, voxels.coordinates, voxels.point_counts, voxels.point_voxels
        for target, source in zip(results, sources, strict=True):
            ctypes.memmove(target.ctypes.data, source, target.nbytes)
        return results
    finally:
        library.pith_voxelizer_destroy(voxelizer)
