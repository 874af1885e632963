"""Point clouds."""

import ctypes
from collections.abc import Sequence

import numpy as np

from pith._arrays import Array
from pith._library import Error, VoxelOptions, Voxels, call, library


def dense_points(points: object, columns: int | None = None) -> Array:
    array = np.asarray(points)
    if array.ndim != 2 or array.dtype.kind != "f" or columns not in (None, array.shape[1]):
        raise Error(f"points are floats of shape [N,{columns or 'columns'}], not {array.dtype} {list(array.shape)}")
    return np.ascontiguousarray(array, np.float32)


def voxelize(
    points: object, voxel_size: Sequence[float], point_range: Sequence[float], max_points: int, max_voxels: int
) -> tuple[Array, Array, Array]:
    """Groups points [N, columns] into voxels, as spconv's PointToVoxel does.

    The size is x, y, z, and the range the lowest x, y and z, then the highest. Returns each voxel's points
    [V, max_points, columns], padded with zeros; its coordinates [V, 3] as z, y, x; and its number of points [V].
    """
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
        for target, source in ((stacked, voxels.points), (cells, voxels.coordinates), (sizes, voxels.point_counts)):
            ctypes.memmove(target.ctypes.data, source, target.nbytes)
        return stacked, cells, sizes
    finally:
        library.pith_voxelizer_destroy(voxelizer)
