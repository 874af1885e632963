"""The manual's links lead somewhere, and its examples work."""

import re
import shutil
import sys

import pytest
from models import DIGITS, ROOT, Graph
from programs import output_of

import pith

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LIBRARIES = ROOT / "build" / "default" / "lib"


def examples(language):
    found = [
        (page, code)
        for page in PAGES
        for code in re.findall(f"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
    ]
    return [pytest.param(code, id=page.name) for page, code in found if not code.startswith("# Needs PyTorch")]


@pytest.fixture
def folder(tmp_path):
    """With the models that the examples name."""
    g = Graph()
    g.save(tmp_path / "model.onnx", g.ReduceMean(g.input((1, 3, 224, 224)), [2, 3], keepdims=0))
    shutil.copy(pith.pack(tmp_path / "model.onnx"), tmp_path / "resnet50.pith")
    pith.pack(DIGITS / "digits.onnx", tmp_path / "digits.pith", labels=DIGITS / "labels.txt")
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#]+)", re.sub("```.*?```", "", page.read_text(), flags=re.S))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("code", examples("python"))
def test_python_examples(code, folder):
    prelude = f"import sys; sys.path.insert(0, {str(ROOT / 'build/default/python')!r})\n"
    assert output_of(sys.executable, "-c", f"{prelude}{code}\nprint('done')", cwd=folder).endswith("done\n")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        pytest.param(language, *code.values, id=code.id)
        for language, fence in (("c", "c"), ("c++", "cpp"))
        for code in examples(fence)
    ],
)
def test_native_examples(language, code, folder):
    is_program = "int main(" in code
    flags = [
        "-Wall",
        "-Werror",
        "-I",
        ROOT / "runtime/include",
        "-L",
        LIBRARIES,
        f"-Wl,-rpath,{LIBRARIES},--no-undefined",
        "-lpith",
    ]
    output_of(
        "g++",
        "-x",
        language,
        "-",
        *flags,
        *([] if is_program else ["-shared", "-fPIC"]),
        input=code.encode(),
        cwd=folder,
    )
    assert output_of("./a.out", cwd=folder) == "one\n" if is_program else (folder / "a.out").exists()
