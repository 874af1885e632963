"""Files from other people's Python packages, for the long tests. Nothing is installed."""

import os
import sys
import zipfile
from pathlib import Path

from programs import output_of

CACHE = Path(os.environ.get("PITH_CACHE", Path.home() / ".cache" / "pith")) / "wheels"


def unpacked(requirement):
    """The folder with the contents of that wheel."""
    folder = CACHE / requirement
    if not (folder / "contents").exists():
        output_of(
            sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "-d", folder, requirement
        )
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            wheel.extractall(folder / "partial")
        (folder / "partial").rename(folder / "contents")
    return folder / "contents"


def photos():
    """The folder of scikit-image's sample pictures."""
    return unpacked("scikit-image==0.26.0") / "skimage" / "data"
