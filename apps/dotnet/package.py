"""Writes the NuGet package beside the three zips that it is made of. It needs Mono's C# compiler.

usage: package.py DIST_FOLDER
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

HERE = Path(__file__).resolve().parent
(VERSION,) = re.findall(r"project\(pith VERSION ([0-9.]+)", (HERE.parents[1] / "CMakeLists.txt").read_text())
NAME = "Pith.Runtime"
MANIFEST = f"""<?xml version="1.0" encoding="utf-8"?>
<package xmlns="http://schemas.microsoft.com/packaging/2013/05/nuspec.xsd">
  <metadata>
    <id>{NAME}</id>
    <version>{VERSION}</version>
    <authors>Pith</authors>
    <description>A tiny, fast inference runtime for one CPU core, for C# and C++ projects.</description>
    <license type="expression">MIT AND LGPL-2.1-or-later</license>
    <tags>onnx inference native</tags>
  </metadata>
</package>
"""
RELATIONSHIPS = f"""<?xml version="1.0" encoding="utf-8"?>
<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">
  <Relationship Type="http://schemas.microsoft.com/packaging/2010/07/manifest" Target="/{NAME}.nuspec" Id="manifest" />
</Relationships>
"""


def wrapper() -> dict[str, bytes]:
    """The assembly needs only mscorlib, which every .NET since Framework 4.6 has or stands in for."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-target:library", "-unsafe", "-optimize", "-warnaserror", "-nowarn:1591", "-noconfig"]
        outputs = [f"-out:{folder}/Pith.dll", f"-doc:{folder}/Pith.xml"]
        subprocess.run(["mcs", *flags, *outputs, *map(str, sorted(HERE.glob("*.cs")))], check=True)
        frameworks = ("net46", "netstandard2.0")
        return {f"lib/{name}/{file.name}": file.read_bytes() for name in frameworks for file in Path(folder).iterdir()}


def zipped(dist: Path, target: str) -> dict[str, bytes]:
    with ZipFile(dist / f"pith-{VERSION}-{target}.zip") as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def content_types(names: list[str]) -> str:
    kinds = dict.fromkeys((name.rsplit(".", 1)[1] for name in names), "application/octet")
    kinds["rels"] = "application/vnd.openxmlformats-package.relationships+xml"
    entries = "".join(f'<Default Extension="{suffix}" ContentType="{kind}" />' for suffix, kind in kinds.items())
    return f'<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">{entries}</Types>'


def main(dist: Path) -> None:
    windows = zipped(dist, "windows-x64")
    files = wrapper() | {
        f"{NAME}.nuspec": MANIFEST.encode(),
        "_rels/.rels": RELATIONSHIPS.encode(),
        "runtimes/win-x64/native/pith1.dll": windows["bin/pith1.dll"],
        "tools/pith.exe": windows["bin/pith.exe"],
        f"build/net46/{NAME}.targets": (HERE / f"{NAME}.targets").read_bytes(),
        f"build/native/{NAME}.targets": windows["pith.props"],
    }
    for name, contents in windows.items():
        if name.startswith("include/") or name in ("bin/pith1.dll", "lib/pith.lib"):
            files[f"build/native/{name}"] = contents
        if name.startswith("licences/"):
            files[name] = contents
    for target in ("linux-x64", "linux-arm64"):
        libraries = [contents for name, contents in zipped(dist, target).items() if name.startswith("lib/libpith.so")]
        files[f"runtimes/{target}/native/libpith1.so"] = max(libraries, key=len)  # The others are links to it.
    files["[Content_Types].xml"] = content_types(list(files)).encode()
    path = dist / f"{NAME}.{VERSION}.nupkg"
    with ZipFile(path.with_suffix(".partial"), "w", ZIP_DEFLATED) as package:
        for name, contents in files.items():
            package.writestr(name, contents)
    print(path.with_suffix(".partial").replace(path))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
