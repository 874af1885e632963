"""Installs a client, runs it on ONNX Runtime or on the stand-in, and checks which of them it really loaded."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

REAL = "onnxruntime==1.32.0"
WINE = {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe="}
Result = dict[str, object]


def pip_install(folder: Path, arguments: str) -> Path:
    done = folder / "installed"
    if not done.exists() or done.read_text() != arguments:
        shutil.rmtree(folder, ignore_errors=True)
        pip = [sys.executable, "-m", "pip", "install", "-qqq", "--no-warn-conflicts", "--target", folder]
        subprocess.run([*pip, *arguments.split()], check=True)
        done.write_text(arguments)
    return folder


@dataclass
class Stage:
    """One run of one client, in a folder of its own. No library means the real ONNX Runtime."""

    work: Path
    folder: Path
    library: Path | None
    windows: bool
    seconds: float = 0

    def wheels(self, requirements: str) -> Path:
        platform = "--platform win_amd64 --only-binary :all:" if self.windows else ""
        name = requirements.split("=")[0] + ("-windows" if self.windows else "")
        return pip_install(self.work / "site" / name, f"--no-deps {platform} {requirements}")

    def provide(self, real: Path, name: str | None = None) -> Path:
        """Puts the real library or the replacement beside the program, under the name that the program asks for."""
        return Path(shutil.copy(self.library or real, self.folder / (name or real.name)))

    def spawn(self, command: list[object], **variables: str) -> str:
        log = self.folder / "log"
        with log.open("w") as file:  # Not a pipe: Wine's services would hold it open.
            start = time.perf_counter()
            status = subprocess.run(
                list(map(str, command)),
                cwd=self.folder,
                env=os.environ | variables,
                stdout=file,
                stderr=file,
                timeout=300,
            )
            self.seconds += time.perf_counter() - start
        text = log.read_text(errors="replace")
        if status.returncode:
            said = [line for line in text.splitlines() if line.strip() and ":loaddll:" not in line]
            raise RuntimeError(f"exit status {status.returncode}: {''.join(said[-1:])[-200:]} (see {log})")
        return text

    def expect_runtime_in(self, home: Path, loaded: Iterable[str], needed: bool = True) -> None:
        """Raises unless each of ONNX Runtime's binaries among the loaded files lies under `home`."""
        runtimes = {
            Path(path)
            for path in loaded
            if re.search(r"/((lib)?onnxruntime(-\w{8})?|onnxruntime_pybind11_state\S*)\.(so|dll)[.\d]*$", path)
        }
        if (needed and not runtimes) or not all(path.is_relative_to(home) for path in runtimes):
            raise RuntimeError(f"it was to run on the runtime in {home}, but loaded {sorted(map(str, runtimes))}")

    def run(self, program: Path, *arguments: object) -> str:
        """Runs a copy of a native program, checks which runtime the loader gave it, and returns what it printed."""
        copy = shutil.copy(program, self.folder)
        if self.windows:
            wine, seconds = WINE | {"WINEPREFIX": str(self.work / "wine")}, self.seconds
            self.spawn(["wine", "cmd", "/c", "exit"], **wine)  # Starts Wine, which is not to be timed.
            self.seconds = seconds
            text = self.spawn(["wine", copy, *arguments], **wine | {"WINEDEBUG": "-all,+loaddll,err+module"})
            loaded = [path.replace("\\\\", "/") for path in re.findall(r'Loaded L"\w:(.+)" at', text)]
        else:
            text = self.spawn(
                [copy, *arguments], LD_LIBRARY_PATH=str(self.folder), LD_DEBUG="libs", LD_DEBUG_OUTPUT="loader"
            )
            loaded = [
                path
                for file in self.folder.glob("loader.*")
                for path in re.findall(r"calling init: (.+)", file.read_text())
            ]
        self.expect_runtime_in(self.folder, loaded)
        return text

    def call(
        self, site: Path, use: Callable[..., Result], *arguments: object, first: str = "", **variables: str
    ) -> tuple[Result, list[str]]:
        """Calls a function in a new Python, after the code `first`. Gives its result and the mapped files."""
        script = Path(use.__code__.co_filename).resolve()
        code = f"{first}\nimport pickle, {script.stem} as m; result = m.{use.__name__}(*{list(map(str, arguments))})\n"
        code += "with open('result', 'wb') as file: pickle.dump((result, open('/proc/self/maps').read()), file)"
        paths = [site, script.parent, Path(__file__).resolve().parent, *map(os.path.abspath, sys.path[1:])]
        self.spawn(
            [sys.executable, "-c", code], PYTHONPATH=os.pathsep.join(map(str, paths)), HF_HUB_OFFLINE="1", **variables
        )
        result, maps = pickle.loads((self.folder / "result").read_bytes())
        return result, re.findall(r"/.+", maps)


@dataclass
class InPython:
    """A client that is a Python package. `use` runs in a new process, and is given what `prepare` returned."""

    requirements: str
    use: Callable[..., Result]
    prepare: Callable[[Path], Path] | None = None

    def __call__(self, stage: Stage) -> Result:
        site = pip_install(stage.work / "site" / self.use.__name__, f"{self.requirements} {REAL}")
        arguments = [self.prepare(stage.work)] if self.prepare else []
        first = "import pith; pith.replace_onnxruntime()" if stage.library else ""
        result, loaded = stage.call(site, self.use, *arguments, first=first)
        home = Path(find_spec("pith").origin).resolve().parent if stage.library else site
        stage.expect_runtime_in(home, loaded, needed=not stage.library)
        return result
