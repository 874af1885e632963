"""The zips that `./dev package` wrote, unpacked outside the checkout."""

import shutil
import subprocess

import pytest
from models import DIGITS, ROOT
from programs import output_of

import pith


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")

    def package_of(target):
        package = folder / f"pith-{pith.__version__}-{target}"
        if not package.exists():
            subprocess.run(["cmake", "-E", "tar", "xf", ROOT / "dist" / f"{package.name}.zip"], cwd=folder, check=True)
        return package

    return package_of


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository of the checkout as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in output_of("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]):
        output_of(*git, *arguments)
    return folder


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    return pith.pack(
        DIGITS / "digits.onnx", tmp_path_factory.mktemp("digits") / "digits.pith", labels=DIGITS / "labels.txt"
    )
