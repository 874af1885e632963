"""`pith verify MODEL.onnx`: runs Pith and ONNX Runtime, and finds the first node at which they part."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from pith._arrays import TYPE_NAMES, Array, dtype_of
from pith._library import Error, decode, library, listed
from pith._model import NodeArg
from pith._packing import Packed
from pith._session import InferenceSession
from pith._tolerance import Errors, judge

FREE_SIZES = (32, 64, 224, 1)  # Tried in turn, for a model that is given no inputs.


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    parser = argparse.ArgumentParser(
        "pith verify", description=__doc__, epilog="Example: pith verify model.onnx -i input=x.npy"
    )
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="an .npy or .pb file; others are made up",
    )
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
    parsed = parser.parse_args(arguments)
    names = [decode(option.name).replace("-", "_") for option in options]
    return parsed, {name: getattr(parsed, name) for name in names if getattr(parsed, name) is not None}


def _dtype_of_port(port: NodeArg) -> np.dtype[Any]:
    return next(dtype_of(number) for number, (_, name) in TYPE_NAMES.items() if port.type == f"tensor({name})")


def _converted(array: Array, wanted: np.dtype[Any], file: str) -> Array:
    """No element may change. The exception is float64, which NumPy makes unless told otherwise, to float32."""
    if array.dtype.kind not in "biuf":
        return array  # The session says what is wrong with it.
    with np.errstate(all="ignore"):
        result = array.astype(wanted)
        kept = ((result == array) & (result.astype(array.dtype) == array)) | (np.isnan(array) & np.isnan(result))
    if kept.all() or (array.dtype.name, wanted.name) == ("float64", "float32"):
        return result
    position = np.argwhere(~kept)[0].tolist()
    raise Error(
        f'"{file}": it is {array.dtype.name}, but the model takes {wanted.name}, '
        f"which cannot hold the {array[tuple(position)]} at {position} exactly"
    )


def _read_inputs(arguments: list[str], ports: list[NodeArg]) -> dict[str, Array]:
    import onnx

    names = [port.name for port in ports]
    files = {
        name: argument[len(name) + 1 :] for argument in arguments for name in names if argument.startswith(f"{name}=")
    }
    unnamed = [argument for argument in arguments if not any(argument.startswith(f"{name}=") for name in names)]
    if len(files) + len(unnamed) > len(names):
        raise Error(f"{len(arguments)} inputs are too many: the model takes {', '.join(names)}")
    files |= dict(zip([name for name in names if name not in files], unnamed, strict=False))
    feed = {}
    for name, file in files.items():
        try:
            array = onnx.numpy_helper.to_array(onnx.load_tensor(file)) if file.endswith(".pb") else np.load(file)
        except Exception as error:
            raise Error(f'cannot read "{file}" as an .npy or .pb file: {error}') from None
        feed[name] = _converted(array, _dtype_of_port(ports[names.index(name)]), file)
    return feed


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
    return f'node "{producers[culprit].name or culprit}" ({producers[culprit].op_type})'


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


def _compare(request: argparse.Namespace, options: dict[str, Any]) -> dict[str, Any]:
    packed = Packed(request.model, options)
    session = InferenceSession(bytes(packed.contents), request.threads)
    names = [port.name for port in session.get_outputs()]
    given = _read_inputs(request.input, session.get_inputs())
    for free_size in FREE_SIZES:
        feed = {
            port.name: given[port.name] if port.name in given else _made_up(port, free_size)
            for port in session.get_inputs()
        }
        try:
            expected = _by_onnxruntime(request.model, names, feed)
            break
        except Error as error:
            if free_size == FREE_SIZES[-1] or len(given) == len(feed):
                raise Error(f"{error}{'' if len(given) == len(feed) else ' (give real inputs with -i)'}") from None
    verdicts = dict(zip(names, judge(session, feed, expected, packed.tolerance), strict=True))
    wrong = [name for name, (errors, bounds) in verdicts.items() if not errors.within(bounds)]
    report: dict[str, Any] = {
        "passed": not wrong,
        "tolerance": packed.tolerance,
        "errors": {name: _finite(errors)["worst"] for name, (errors, _) in verdicts.items()},
        "outputs": {
            name: {"passed": name not in wrong, "errors": _finite(errors), "bounds": _finite(bounds)}
            for name, (errors, bounds) in verdicts.items()
        },
    }
    if wrong:
        report["first_difference"] = _first_parting(request.model, options, feed, wrong[0], packed.tolerance)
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
