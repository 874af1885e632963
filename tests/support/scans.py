"""Points [N,4] as PCD and PLY files, with fields of several types in another order."""

import struct
from functools import partial

import numpy as np


def records(points, order="<"):
    kinds = [("ring", "u2"), ("intensity", "f4"), ("z", "f8"), ("x", "f4"), ("y", "f4")]
    table = np.zeros(len(points), [(name, order + kind) for name, kind in kinds])
    table["x"], table["y"], table["z"], table["intensity"] = points.T
    table["ring"] = np.arange(len(points)) % 3
    return table


def lines(table):
    return "".join(" ".join(map(repr, row)) + "\n" for row in table.tolist()).encode()


def lzf(data):
    """With back-references only to repeat a byte."""
    result, at = bytearray(), 0
    while at < len(data):
        repeats = at > 0 and data[at : at + 4] == data[at - 1 : at] * 4
        result += bytes([2 << 5, 0]) if repeats else bytes([len(data[at : at + 4]) - 1]) + data[at : at + 4]
        at += 4
    return bytes(result)


def pcd(points, kind):
    table = records(points)
    header = (
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS ring intensity z x y\nSIZE 2 4 8 4 4\n"
        f"TYPE U F F F F\nCOUNT 1 1 1 1 1\nWIDTH {len(table)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\n"
        f"POINTS {len(table)}\nDATA {kind}\n"
    ).encode()
    if kind != "binary_compressed":
        return header + (lines(table) if kind == "ascii" else table.tobytes())
    columns = b"".join(table[name].tobytes() for name in table.dtype.names)
    return header + struct.pack("<2I", len(lzf(columns)), len(columns)) + lzf(columns)


def ply(points, kind):
    table = records(points, ">" if "big" in kind else "<")
    header = (
        f"ply\nformat {kind} 1.0\ncomment made up\nelement vertex {len(table)}\nproperty ushort ring\n"
        "property float intensity\nproperty double z\nproperty float32 x\nproperty float y\n"
        "element face 0\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()
    return header + (lines(table) if kind == "ascii" else table.tobytes())


WRITERS = {f"{kind}.pcd": partial(pcd, kind=kind) for kind in ("ascii", "binary", "binary_compressed")}
WRITERS |= {f"{kind}.ply": partial(ply, kind=kind) for kind in ("ascii", "binary_little_endian", "binary_big_endian")}
