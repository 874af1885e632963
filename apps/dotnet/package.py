"""Writes the NuGet package beside the zips that it is made of. It needs Mono's C# compiler.

usage: package.py DIST_FOLDER TARGET...    The targets include windows-x64, whose command goes into the package.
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
# .NET's names for the targets, and Visual C++'s.
RUNTIMES = {
    "linux-x64": "linux-x64",
    "linux-arm64": "linux-arm64",
    "linux-armv7": "linux-arm",
    "windows-x64": "win-x64",
    "windows-x86": "win-x86",
    "windows-arm64": "win-arm64",
}
PLATFORMS = {"windows-x64": "x64", "windows-x86": "Win32", "windows-arm64": "ARM64"}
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


def native_targets(platforms: list[str]) -> str:
    """For a C++ project: takes the property sheet of its platform."""
    imports = "".join(
        f"""  <Import Condition="'$(Platform)' == '{name}'" """
        f"""Project="$(MSBuildThisFileDirectory){name}\\pith.props" />\n"""
        for name in platforms
    )
    is_other = " And ".join(f"'$(Platform)' != '{name}'" for name in platforms)
    return f"""<?xml version="1.0" encoding="utf-8"?>
<Project ToolsVersion="4.0" xmlns="http://schemas.microsoft.com/developer/msbuild/2003">
{imports}  <Target Name="PithRefusePlatform" BeforeTargets="ClCompile" Condition="{is_other}">
    <Error Text="This package has no Pith for the platform $(Platform)." />
  </Target>
</Project>
"""


def main(dist: Path, targets: list[str]) -> None:
    platforms = [PLATFORMS[target] for target in targets if target in PLATFORMS]
    files = wrapper() | {
        f"{NAME}.nuspec": MANIFEST.encode(),
        "_rels/.rels": RELATIONSHIPS.encode(),
        "tools/pith.exe": zipped(dist, "windows-x64")["bin/pith.exe"],
        f"build/native/{NAME}.targets": native_targets(platforms).encode(),
    }
    for folder in ("build", "buildTransitive"):  # The second reaches a program through its class libraries.
        files[f"{folder}/net46/{NAME}.targets"] = (HERE / f"{NAME}.targets").read_bytes()
    for target in targets:
        zip_files = zipped(dist, target)
        native = f"runtimes/{RUNTIMES[target]}/native"
        if target not in PLATFORMS:
            libraries = [contents for name, contents in zip_files.items() if name.startswith("lib/libpith.so")]
            files[f"{native}/libpith1.so"] = max(libraries, key=len)  # The others are links to it.
            continue
        files[f"{native}/pith1.dll"] = zip_files["bin/pith1.dll"]
        for name, contents in zip_files.items():
            if name.startswith("include/") or name in ("bin/pith1.dll", "bin/pith1.pdb", "lib/pith.lib", "pith.props"):
                files[f"build/native/{PLATFORMS[target]}/{name}"] = contents
            if name.startswith("licences/"):
                files.setdefault(name, contents)
    files["[Content_Types].xml"] = content_types(list(files)).encode()
    path = dist / f"{NAME}.{VERSION}.nupkg"
    with ZipFile(path.with_suffix(".partial"), "w", ZIP_DEFLATED) as package:
        for name, contents in files.items():
            package.writestr(name, contents)
    print(path.with_suffix(".partial").replace(path))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
