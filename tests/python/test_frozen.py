"""What has been released stays as it is: tests/frozen has the interface of the first release."""

import inspect
import json
import re
from pathlib import Path

from models import DIGITS, ROOT, command
from programs import output_of

import pith

FROZEN = ROOT / "tests" / "frozen"
BUILD = ROOT / "build" / "default"
HEADERS = {"pith.h": ROOT / "runtime/include/pith/pith.h", "pack.h": ROOT / "converter/include/pith/pack.h"}


def without_comments(path):
    return re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)


def declarations(text):
    """C that compiles only beside a header with the same functions, fields and constants, and what it prints."""
    lines = [f"{declaration};" for declaration in re.findall(r"^PITH_API [^;]*", text, re.M)]
    lines += re.findall(r"^typedef \w+ \(\*.*;", text, re.M)
    facts = re.findall(r"\b(PITH_\w+) = ", text) + re.findall(r"#define (PITH_\w+) \d", text)
    for body, name in re.findall(r"typedef struct \w+ {([^}]*)} (\w+);", text):
        for field in body.split(";")[:-1]:
            field_name = re.search(r"\(\*(\w+)\)|(\w+)(\[\d+\])?$", field.strip())
            field_name = field_name[1] or field_name[2]
            kind = re.sub(rf"\b{field_name}\b", "(*)", field, count=1)
            facts += [f"offsetof({name}, {field_name})", f"_Generic(&(({name}*)0)->{field_name}, {kind}: 1)"]
        # Only structs that say their size, or that the library returns one at a time, may grow.
        grows = "size_t size;" in body or name in (
            "pith_port",
            "pith_layer",
            "pith_tensor",
            "pith_voxels",
            "pith_pack_option",
        )
        facts += [] if grows else [f"sizeof({name})"]
    return lines, facts


def test_the_c_interface(tmp_path):
    lines, facts = declarations("".join(without_comments(FROZEN / "pith" / name) for name in HEADERS))
    functions = re.findall(r"\b(pith_\w+)\(", "\n".join(line for line in lines if line.startswith("PITH_API")))
    prints = "".join(f'printf("%s %d\\n", {json.dumps(fact)}, (int){fact});' for fact in facts)
    uses = "".join(f"used = (void (*)(void)){name};" for name in functions)
    program = "\n".join(["#include <pith/pack.h>", "#include <stdio.h>", *lines, "void (*volatile used)(void);"])
    (tmp_path / "a.c").write_text(f"{program}\nint main(void) {{ {uses} {prints} }}")

    def layout(*folders):
        flags = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lpith_tools", *(f"-I{folder}" for folder in folders)]
        output_of("gcc", "-std=c11", "-Werror", "a.c", *flags, cwd=tmp_path)
        return output_of("./a.out", cwd=tmp_path)

    assert len(facts) > 100
    assert layout(*(path.parents[1] for path in HEADERS.values())) == layout(FROZEN)
    exported = output_of("nm", "-D", "--defined-only", BUILD / "lib/libpith.so").split()
    assert set(re.findall(r"PITH_API [^(]*\b(pith_\w+)\(", without_comments(FROZEN / "pith/pith.h"))) <= set(exported)


def test_the_schema():
    flatc = re.search(r"\S+/flatc\b", (BUILD / "build.ninja").read_text())[0]
    output_of(Path(flatc), "--conform", FROZEN / "pith.fbs", ROOT / "format/pith.fbs")


def named_things(tmp_path):
    """The Python parameters, the command's flags and its JSON keys."""
    members = {name: getattr(pith, name) for name in pith.__all__}
    members |= {
        f"InferenceSession.{name}": value for name, value in vars(pith.InferenceSession).items() if name[0] != "_"
    }
    names = set(members)
    for name, member in members.items():
        if inspect.isfunction(member) or (inspect.isclass(member) and not issubclass(member, Exception)):
            for position, parameter in enumerate(inspect.signature(member).parameters.values()):
                is_positional = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
                names.add(f"{name}({parameter.name}{f' at {position}' * is_positional})")
    for name in ("pack", "run", "verify", "inspect", "bench", "select"):
        names |= {
            f"{name} {flag}" for flag in re.findall(r"(?:^  |,)(--?[a-z][a-z-]*)", command(name, "--help").stdout, re.M)
        }

    def keys(prefix, value):
        if isinstance(value, dict):
            return {name for key, item in value.items() for name in {f"{prefix}.{key}", *keys(f"{prefix}.{key}", item)}}
        return {name for item in value for name in keys(prefix, item)} if isinstance(value, list) else set()

    stored = ROOT / "tests/data/cases/format1"
    digits = pith.pack(DIGITS / "digits.onnx", tmp_path / "m.pith", fit="crop")
    for arguments in (
        ["inspect", digits],
        ["inspect", stored / "voxels/model.pith"],
        ["bench", digits, "--seconds", 0, "--profile"],
        ["verify", stored / "layers"],
    ):
        names |= keys(f"{arguments[0]} --json ", json.loads(command(*arguments, "--json").stdout))
    return names


def test_python_flags_and_json_keys(tmp_path):
    assert set((FROZEN / "names.txt").read_text().splitlines()) - named_things(tmp_path) == set()
