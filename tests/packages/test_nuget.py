import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from models import ROOT, Graph
from programs import WINDOWS, conda_environment, output_of

import pith

pytestmark = pytest.mark.packages
PACKAGE = ROOT / "dist" / f"Pith.Runtime.{pith.__version__}.nupkg"
EXAMPLE = ROOT / "apps/examples/Classify.cs"


@pytest.fixture
def contents(tmp_path):
    with ZipFile(PACKAGE) as package:
        package.extractall(tmp_path / "package")
    return tmp_path / "package"


def test_the_example_and_the_guards_under_mono(contents, digits, tmp_path):
    shutil.copy(contents / "lib/net46/Pith.dll", tmp_path)
    shutil.copy(contents / "runtimes/linux-x64/native/libpith1.so", tmp_path)
    g = Graph()
    doubler = pith.pack(g.model(g.Mul(g.input((1, 2), ["N", 2], "é"), np.float32(2))), tmp_path / "m.pith")
    (snippet,) = re.findall("```csharp\n(.*?)```", (ROOT / "docs/shipping.md").read_text(), re.S)
    (tmp_path / "Manual.cs").write_text(f"class Manual {{ static void Main() {{ {snippet} }} }}")
    shutil.copy(digits, tmp_path)
    for source, model, expected in (
        (EXAMPLE, digits, "one"),
        ("Manual.cs", "", "one"),
        (Path(__file__).with_name("Misuse.cs"), doubler, "2 4 6 8 2 2"),
    ):
        output_of("mcs", "-r:Pith.dll", "-out:a.exe", source, cwd=tmp_path)
        assert output_of("mono", "a.exe", model, cwd=tmp_path) == expected + "\n"


@pytest.fixture
def dotnet(tmp_path):
    """The command, and an environment that keeps it off the network and out of the home folder."""
    sdk = conda_environment("dotnet", "dotnet-sdk") / "lib/dotnet"
    settings = {"DOTNET_ROOT": str(sdk), "DOTNET_CLI_HOME": str(tmp_path), "NUGET_PACKAGES": str(tmp_path / "restored")}
    flags = ("CLI_TELEMETRY_OPTOUT", "NOLOGO", "SYSTEM_GLOBALIZATION_INVARIANT", "CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE")
    environment = (
        os.environ | settings | {f"DOTNET_{flag}": "true" for flag in flags} | {"NUGET_CERT_REVOCATION_MODE": "offline"}
    )
    return sdk / "dotnet", environment


def test_a_dotnet_project_restores_the_package_and_runs(dotnet, digits, tmp_path):
    program, environment = dotnet
    major = output_of(program, "--version", env=environment).split(".")[0]
    project = tmp_path / "app"
    project.mkdir()
    shutil.copy(EXAMPLE, project)
    sources = f'<packageSources><clear/><add key="local" value="{PACKAGE.parent}"/></packageSources>'
    (project / "nuget.config").write_text(f"<configuration>{sources}</configuration>")
    (project / "app.csproj").write_text(f"""
        <Project Sdk="Microsoft.NET.Sdk">
          <PropertyGroup>
            <OutputType>Exe</OutputType><TargetFramework>net{major}.0</TargetFramework>
            <UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit>
          </PropertyGroup>
          <ItemGroup><PackageReference Include="Pith.Runtime" Version="{pith.__version__}"/></ItemGroup>
        </Project>""")
    output_of(program, "build", "-warnaserror", "--disable-build-servers", "-o", "out", cwd=project, env=environment)
    assert output_of(program, "out/app.dll", digits, cwd=project, env=environment) == "one\n"
    assert (project / "out/runtimes/win-x64/native/pith1.dll").exists()


def test_the_targets_files_name_what_is_there(contents):
    files = list(contents.glob("build/*/Pith.Runtime.targets"))
    assert {file.parent.name for file in files} == {"native", "net46"}
    for file in files:
        paths = re.findall(r'\$\(MSBuildThisFileDirectory\)([^;"<]+)', file.read_text())
        assert paths and all((file.parent / path.replace("\\", "/")).exists() for path in paths)


def evaluated(dotnet, folder, targets, task, item, **properties):
    """What MSBuild makes of a project that imports `targets` and runs `task`: its items, or else the error."""
    program, environment = dotnet
    (folder / "a.proj").write_text(f'<Project><Import Project="{targets}"/><Target Name="{task}"/></Project>')
    flags = [
        f"-t:{task}",
        f"-getItem:{item}",
        "-nodeReuse:false",
        *(f"-p:{key}={value}" for key, value in properties.items()),
    ]
    result = subprocess.run(
        [program, "msbuild", "a.proj", *flags], cwd=folder, env=environment, capture_output=True, text=True
    )
    return json.loads(result.stdout)["Items"][item] if result.returncode == 0 else result.stdout + result.stderr


def test_a_framework_project_gets_the_dlls_of_its_platform(dotnet, contents, tmp_path):
    def copied(platform):
        """Prefer32Bit is on by default, and means nothing unless the platform is AnyCPU."""
        targets = contents / "build/net46/Pith.Runtime.targets"
        items = evaluated(dotnet, tmp_path, targets, "CoreCompile", "None", PlatformTarget=platform, Prefer32Bit="true")
        if isinstance(items, str):
            return items
        assert all(item["CopyToOutputDirectory"] and Path(item["FullPath"]).exists() for item in items)
        return {item["Link"].replace("\\", "/"): Path(item["FullPath"]).parts[-3] for item in items}

    processors = [target.removeprefix("windows-") for target in WINDOWS]
    for name in processors:
        assert copied(name.replace("arm", "ARM")) == {"pith1.dll": f"win-{name}"}
    assert (
        copied("AnyCPU")
        == copied("")
        == {f"runtimes/win-{name}/native/pith1.dll": f"win-{name}" for name in processors}
    )
    assert "no Pith for the PlatformTarget ARM" in copied("ARM")


def test_a_cpp_project_gets_the_dll_of_its_platform(dotnet, contents, tmp_path):
    targets = contents / "build/native/Pith.Runtime.targets"
    for target in WINDOWS:
        name = target.removeprefix("windows-")
        platform = {"x64": "x64", "x86": "Win32", "arm64": "ARM64"}[name]
        assert evaluated(dotnet, tmp_path, targets, "Build", "None", Platform=platform, OutDir=name) == []
        assert (tmp_path / name / "pith1.dll").read_bytes() == (
            contents / f"runtimes/win-{name}/native/pith1.dll"
        ).read_bytes()
    assert "no Pith for the platform ARM" in evaluated(dotnet, tmp_path, targets, "ClCompile", "None", Platform="ARM")


def test_the_wrapper_suits_32_bit_windows(contents, tmp_path):
    """No .NET runs under Wine here, so this asks the assembly."""
    shutil.copy(contents / "lib/net46/Pith.dll", tmp_path)
    output_of("mcs", "-r:Pith.dll", "-out:a.exe", Path(__file__).with_name("Imports.cs"), cwd=tmp_path)
    conventions, narrow, wide = output_of("mono", "a.exe", cwd=tmp_path).splitlines()
    assert conventions == "Cdecl"
    assert narrow == f"{tmp_path}/runtimes/win-x86/native/pith1.dll"
    assert wide.split() == [f"{tmp_path}/runtimes/win-{name}/native/pith1.dll" for name in ("x64", "arm64")]
