"""`calibrate=`, by way of `pith pack --calibrate`.

Calibration goes through its samples several times, and an iterable may allow only once. So feeds are written to a
temporary folder, where they take no memory.
"""

import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from pith._arrays import Array
from pith._library import Error
from pith._native import run_command


def _plain_array(value: object) -> Array:
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":  # Which an .npy file cannot hold.
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"a {type(value).__name__} of {array.dtype} is not an array of numbers")
    return array


def _write_feeds(feeds: object, folder: Path) -> None:
    if isinstance(feeds, Mapping | bytes) or not isinstance(feeds, Iterable):
        raise Error(f"calibrate= takes a folder or an iterable of feeds, not a {type(feeds).__name__}")
    folder.mkdir()
    for number, feed in enumerate(feeds):
        path = folder / f"{number:09}"
        try:
            if not isinstance(feed, Mapping):
                np.save(path, _plain_array(feed))
                continue
            with zipfile.ZipFile(path.with_suffix(".npz"), "w") as archive:
                for name, value in feed.items():
                    with archive.open(f"{name}.npy", "w") as member:
                        np.save(member, _plain_array(value))
        except (ValueError, OSError) as error:
            raise Error(f"feed {number}: {error}") from None


def calibrated(model: Path | bytes, flags: list[tuple[str, str]], samples: object) -> tuple[bytes, list[str]]:
    """The packed model, and the warnings. Progress and the report go to standard error."""
    doubts: list[str] = []
    with tempfile.TemporaryDirectory(prefix="pith-") as name:
        work = Path(name)
        source = work / "model.onnx" if isinstance(model, bytes) else model

        def plain(message: str) -> str:
            message = message.removeprefix(f'"{source}": ').replace(f'"{work / "feeds"}"', "calibrate=")
            return re.sub(rf'(?:sample )?"{re.escape(str(work / "feeds"))}/0*(\d+)\.np[yz]"', r"feed \1", message)

        def hear(line: str) -> None:
            if line.startswith(("warning: ", "note: ")):
                doubts.append(plain(line.partition(" ")[2]))
            elif not line.startswith("Packed ") and sys.stderr is not None:
                print(line, file=sys.stderr)

        if isinstance(model, bytes):
            source.write_bytes(model)
        if not isinstance(samples, str | os.PathLike):
            _write_feeds(samples, work / "feeds")
        folder = os.fspath(samples if isinstance(samples, str | os.PathLike) else work / "feeds")
        words = [word for flag, value in [*flags, ("calibrate", folder)] for word in (f"--{flag}", value)]
        try:
            run_command(["pack", *words, "-o", work / "model.pith", "--", source], hear)
        except Error as error:
            raise Error(plain(str(error))) from None
        return (work / "model.pith").read_bytes(), doubts
