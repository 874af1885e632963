"""`pith verify MODEL.onnx`: runs Pith and ONNX Runtime, and finds the first node at which they part."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from pith._arrays import TYPE_NAMES, Array, dtype_of
from pith._library import Error, decode, library, listed
from pith._model import NodeArg
from pith._native import run_command
from pith._packing import INT8_TOLERANCE, Packed
from pith._session import InferenceSession
from pith._tolerance import Errors, judge

RANDOM_OPS = ("RandomNormal", "RandomUniform", "Multinomial", "Bernoulli", "Dropout")  # Or their ...Like.
FREE_SIZES = (32, 64, 224, 1)  # Tried in turn, for a model that is given no inputs.


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    parser = argparse.ArgumentParser(
        "pith verify", description=__doc__, epilog="Example: pith verify model.onnx -i input=x.npy"
    )
    parser.add_argument("files", nargs="*", metavar="MODEL", help="an .onnx file, a .pith file packed from it, or both")
    parser.add_argument(
        "-i",
        "--input",
        action="extend",
        nargs="+",
        default=[],
        metavar="[NAME=]FILE",
        help="as for pith run: arrays, pictures, scans or numbers; others are made up",
    )
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=SIZE", help="a free size of made-up inputs")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    options = [option.contents for option in listed(lambda _, index: library.pith_pack_option_at(index), None)]
    for option in options:
        parser.add_argument(
            f"--{decode(option.name)}",
            action="append" if option.repeatable else "store",
            metavar=decode(option.syntax),
            help=decode(option.help),
        )
    parsed = parser.parse_intermixed_args(arguments)
    words = [*parsed.input, *parsed.files]
    models = {
        Path(word).suffix.lower(): Path(word) for word in words if Path(word).suffix.lower() in (".onnx", ".pith")
    }
    parsed.input = [word for word in words if Path(word).suffix.lower() not in models]
    if not models or len(words) != len(parsed.input) + len(models):
        parser.error("give one .onnx file, one .pith file, or one of each")
    parsed.packed = models.get(".pith")
    parsed.model = models.get(".onnx") or models[".pith"].with_suffix(".onnx")
    names = [decode(option.name).replace("-", "_") for option in options]
    return parsed, {name: getattr(parsed, name) for name in names if getattr(parsed, name) is not None}


def _dtype_of_port(port: NodeArg) -> np.dtype[Any]:
    return next(dtype_of(number) for number, (_, name) in TYPE_NAMES.items() if port.type == f"tensor({name})")


def _say(line: str) -> None:
    print(_printable(line), file=sys.stderr, flush=True)


def _read_inputs(request: argparse.Namespace, contents: bytes, ports: list[NodeArg]) -> dict[str, Array]:
    """The native command reads them, as it does for `pith run`. With --dim, it also makes up the rest."""
    words = [
        word
        for flag, values in (("-i", request.input), ("--dim", request.dim))
        for value in values
        for word in (flag, value)
    ]
    if not words:
        return {}
    with tempfile.TemporaryDirectory(prefix="pith-") as name:
        folder = Path(name)
        (folder / "model.pith").write_bytes(contents)
        with (folder / "files.json").open("w+b") as files:
            run_command(["inputs", folder / "model.pith", *words, "-o", folder, "--json"], _say, files)
            files.seek(0)
            feed = {port: np.load(folder / file) for port, file in json.load(files).items()}
    return feed | {port.name: feed[port.name].astype(_dtype_of_port(port)) for port in ports if port.name in feed}


def _made_up(port: NodeArg, free_size: int) -> Array:
    """Floats are noise, and integers ones, which suit masks, lengths and indices alike. A free first size is 1."""
    dtype = _dtype_of_port(port)
    shape = [size if isinstance(size, int) else free_size if axis else 1 for axis, size in enumerate(port.shape or [])]
    return (
        np.ones(shape, dtype) if dtype.kind in "iub" else np.random.default_rng(0).standard_normal(shape).astype(dtype)
    )


def _by_onnxruntime(path: Path, names: list[str], feed: dict[str, Array]) -> list[Any]:
    import onnx
    import onnxruntime

    model = onnx.load(path)
    for node in model.graph.node:
        if node.op_type == "ZipMap":  # Pith gives its tensor.
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
    for output in model.graph.output:
        if output.type.sequence_type.elem_type.HasField("map_type"):
            output.ClearField("type")
    declared = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in names if name not in declared)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )  # Some rewrites lose precision.
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"]).run(
            names, feed
        )
    except Exception as error:
        raise Error(f"ONNX Runtime fails: {error}") from None


def _draws_random_numbers(node: Any) -> bool:
    inner = (other for attribute in node.attribute for other in attribute.g.node)
    return node.op_type.startswith(RANDOM_OPS) or any(map(_draws_random_numbers, inner))


def _first_parting(path: Path, options: dict[str, Any], feed: dict[str, Array], output: str, tolerance: float) -> str:
    import onnx

    producers = {
        name: node
        for node in onnx.load(path, load_external_data=False).graph.node
        for name in node.output
        if name and "," not in name
    }
    known = zip(producers, _by_onnxruntime(path, list(producers), feed), strict=True)
    expected = {name: value for name, value in known if isinstance(value, np.ndarray)}

    def first_wrong(names: list[str]) -> str | None:
        cut: dict[str, Any] = options | {"outputs": names}
        session = InferenceSession(path, **cut)
        inputs = {port.name: feed[port.name] for port in session.get_inputs()}
        verdicts = judge(session, inputs, [expected[name] for name in names], tolerance)
        return next(
            (name for name, (errors, bounds) in zip(names, verdicts, strict=True) if not errors.within(bounds)), None
        )

    # Asking for every tensor is quick, but undoes fusions. If the fault goes with them, walk back from the output.
    culprit = first_wrong(list(expected))
    while culprit is None and output in producers:
        earlier = next((name for name in producers[output].input if name in expected and first_wrong([name])), None)
        culprit, output = (None, earlier) if earlier else (output, output)
    if culprit is None:
        return f'output "{output}"'
    node = producers[culprit]
    place = f'node "{node.name or culprit}" ({node.op_type})'
    if _draws_random_numbers(node):
        return f"{place}, which draws random numbers. Those differ between runtimes, so this shows no fault"
    return place


def _finite(errors: Errors) -> dict[str, float | None]:
    return {name: share if np.isfinite(share) else None for name, share in errors._asdict().items()}


def _verdict_text(errors: dict[str, Any], bounds: dict[str, Any]) -> str:
    if errors["worst"] is None:
        return "differs in shape, type, an integer, NaN or infinity"
    text = f"is off by {errors['worst']:.2g} of its largest value"
    if bounds["mean"] is None:
        return text
    return (
        f"{text}; its mean error is {errors['mean']:.1%}, and {errors['bias']:.1%} in one direction"
        f" (this network may have {bounds['worst']:.2g}, {bounds['mean']:.1%} and {bounds['bias']:.1%})"
    )


def _agrees(session: InferenceSession, feed: dict[str, Array], expected: list[Any], tolerance: float) -> bool:
    inputs = {port.name: feed[port.name] for port in session.get_inputs()}
    return all(errors.within(bounds) for errors, bounds in judge(session, inputs, expected, tolerance))


def _compare(request: argparse.Namespace, options: dict[str, Any]) -> dict[str, Any]:
    if request.packed and not request.model.is_file():
        raise Error(
            f'"{request.packed}" is compared with the model that it came from, but there is no "{request.model}"'
        )
    _say("Packing...")
    packed = Packed(request.model, options)
    session = InferenceSession(request.packed or bytes(packed.contents), request.threads)
    contents = request.packed.read_bytes() if request.packed else bytes(packed.contents)
    is_calibrated = "calibration.error" in session.get_modelmeta().custom_metadata_map
    tolerance = INT8_TOLERANCE if is_calibrated else packed.tolerance
    names = [port.name for port in session.get_outputs()]
    given = _read_inputs(request, contents, session.get_inputs())
    _say("Running ONNX Runtime...")
    for free_size in FREE_SIZES:
        feed = given | {port.name: _made_up(port, free_size) for port in session.get_inputs() if port.name not in given}
        try:
            expected = _by_onnxruntime(request.model, names, feed)
            break
        except Error as error:
            if free_size == FREE_SIZES[-1] or len(given) == len(feed):
                raise Error(f"{error}{'' if len(given) == len(feed) else ' (give real inputs with -i)'}") from None
    _say("Running Pith...")
    verdicts = dict(zip(names, judge(session, feed, expected, tolerance), strict=True))
    wrong = [name for name, (errors, bounds) in verdicts.items() if not errors.within(bounds)]
    report: dict[str, Any] = {
        "passed": not wrong,
        "tolerance": tolerance,
        "errors": {name: _finite(errors)["worst"] for name, (errors, _) in verdicts.items()},
        "outputs": {
            name: {"passed": name not in wrong, "errors": _finite(errors), "bounds": _finite(bounds)}
            for name, (errors, bounds) in verdicts.items()
        },
    }
    if not wrong:
        return report
    _say("Looking for the first difference...")
    cut: dict[str, Any] = options | {"outputs": names}
    if request.packed and _agrees(InferenceSession(request.model, **cut), feed, expected, tolerance):
        report["first_difference"] = (
            f'"{request.packed}": a fresh pack agrees, so it came from another model or with other flags'
        )
    else:
        report["first_difference"] = _first_parting(request.model, options, feed, wrong[0], tolerance)
    return report


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def verify(arguments: list[str]) -> int:
    request, options = _parse(arguments)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import; ONNX Runtime reports its use otherwise.
    try:
        report = _compare(request, options)
    except (Error, ImportError) as error:
        advice = '; install the extra: pip install "pith-runtime[verify]"' if isinstance(error, ImportError) else ""
        print(_printable(f"error: {error}{advice}"), file=sys.stderr)
        return 1
    if request.json:
        print(json.dumps(report, indent=2))
    for name, output in {} if request.json else report["outputs"].items():
        print(
            "ok  " if output["passed"] else "FAIL", _printable(name), _verdict_text(output["errors"], output["bounds"])
        )
    if not report["passed"]:
        print(_printable(f"error: Pith and ONNX Runtime first part at {report['first_difference']}"), file=sys.stderr)
    return 0 if report["passed"] else 1
