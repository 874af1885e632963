"""The zips that `./dev package` wrote, unpacked outside the checkout."""

import subprocess

import pytest
from models import DIGITS, ROOT

import pith


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    for target in ("linux-x64", "linux-arm64", "windows-x64"):
        subprocess.run(
            ["cmake", "-E", "tar", "xf", ROOT / "dist" / f"pith-{pith.__version__}-{target}.zip"],
            cwd=folder,
            check=True,
        )
    return lambda target: folder / f"pith-{pith.__version__}-{target}"


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    return pith.pack(
        DIGITS / "digits.onnx", tmp_path_factory.mktemp("digits") / "digits.pith", labels=DIGITS / "labels.txt"
    )
