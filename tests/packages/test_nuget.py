import os
import re
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from models import ROOT, Graph
from programs import conda_environment, output_of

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


def test_a_dotnet_project_restores_the_package_and_runs(digits, tmp_path):
    sdk = conda_environment("dotnet", "dotnet-sdk") / "lib/dotnet"
    settings = {"DOTNET_ROOT": str(sdk), "DOTNET_CLI_HOME": str(tmp_path), "NUGET_PACKAGES": str(tmp_path / "restored")}
    flags = ("CLI_TELEMETRY_OPTOUT", "NOLOGO", "SYSTEM_GLOBALIZATION_INVARIANT", "CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE")
    environment = (
        os.environ | settings | {f"DOTNET_{flag}": "true" for flag in flags} | {"NUGET_CERT_REVOCATION_MODE": "offline"}
    )
    major = output_of(sdk / "dotnet", "--version", env=environment).split(".")[0]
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
    output_of(
        sdk / "dotnet", "build", "-warnaserror", "--disable-build-servers", "-o", "out", cwd=project, env=environment
    )
    assert output_of(sdk / "dotnet", "out/app.dll", digits, cwd=project, env=environment) == "one\n"
    assert (project / "out/runtimes/win-x64/native/pith1.dll").exists()


def test_the_targets_files_name_what_is_there(contents):
    files = list(contents.glob("build/*/Pith.Runtime.targets"))
    assert {file.parent.name for file in files} == {"native", "net46"}
    for file in files:
        paths = re.findall(r'\$\(MSBuildThisFileDirectory\)([^;"]+)', file.read_text())
        assert paths and all((file.parent / path.replace("\\", "/")).exists() for path in paths)
