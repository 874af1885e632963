"""Compares Pith with ONNX Runtime on any model, and shrinks a model on which they differ."""

import numpy as np
import onnx
from models import reference
from onnx import helper

import pith

OF_LARGEST = 2e-4
# What two correct runtimes may differ by at one node, as a share of its largest result.
ROUNDING = 3e-6


def rebuilt(model, nodes, inputs, outputs):
    """Without what the outputs do not need."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed & set(node.output):
            needed |= set(node.input)
            kept.insert(0, node)
    graph = helper.make_graph(
        kept,
        "test",
        [port for port in inputs if port.name in needed],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [tensor for tensor in model.graph.initializer if tensor.name in needed],
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def output_names(model):
    return [port.name for port in model.graph.output]


def port_for(name, value):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def run_reference(model, feed, session=None):
    return (session or reference(model)).run(None, {port.name: feed[port.name] for port in model.graph.input})


def computed_tensors(model, feed):
    """Those that depend on an input."""
    names = dict.fromkeys(port.name for port in model.graph.input)
    for node in model.graph.node:
        if names.keys() & set(node.input):
            names |= dict.fromkeys(node.output)
    names = list(names)[len(model.graph.input) :]
    return dict(
        zip(names, run_reference(rebuilt(model, model.graph.node, model.graph.input, names), feed), strict=True)
    )


def sensitivity(model, feed, expected, trials):
    """How far each element of ONNX Runtime's own outputs moves when every node rounds differently.

    That is nearly nothing, unless a value lies just at a jump, as of a quantizer. Exact zeros stay exact.
    """
    tensors = {name: value for name, value in computed_tensors(model, feed).items() if value.dtype == np.float32}
    nodes = []
    for node in model.graph.node:
        nodes.append(own := onnx.NodeProto.FromString(node.SerializeToString()))
        for i, name in enumerate(node.output):
            if name in tensors:
                own.output[i] = f"{name} exact"
                nodes.append(helper.make_node("Add", [f"{name} exact", f"{name} noise"], [name]))
    inputs = [*model.graph.input, *(port_for(f"{name} noise", value) for name, value in tensors.items())]
    noisy = rebuilt(model, nodes, inputs, output_names(model))
    session, rng = reference(noisy), np.random.default_rng(0)
    is_rounded = {name: value != 0 for name, value in tensors.items()}
    for node in model.graph.node:
        if node.op_type == "Gelu" and node.output[0] in tensors:  # Its tail cancels to zero in ONNX Runtime.
            is_rounded[node.output[0]] = (feed | tensors)[node.input[0]] != 0
    sizes = {name: ROUNDING * np.abs(value).max(initial=0) * is_rounded[name] for name, value in tensors.items()}
    moves = [np.zeros(value.shape) for value in expected]
    for _ in range(trials):
        noise = {f"{name} noise": np.float32(size * rng.uniform(-1, 1, size.shape)) for name, size in sizes.items()}
        results = run_reference(noisy, feed | noise, session)
        moves = [
            np.fmax(move, np.abs(got - wanted)) for move, got, wanted in zip(moves, results, expected, strict=True)
        ]
    return moves


def difference(model, feed, run):
    """Says how run(model, feed) differs from ONNX Runtime with its optimizer off, or gives None."""
    expected = run_reference(model, feed)
    try:
        actual = run(model, {port.name: feed[port.name] for port in model.graph.input})
    except pith.Error as error:
        return f"it fails: {error}"
    moves = None
    for i, (name, got, wanted) in enumerate(zip(output_names(model), actual, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
        allowed = OF_LARGEST * float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0).clip(0.01))
        if np.allclose(got, wanted, 0, allowed, equal_nan=True):
            continue
        moves = moves or sensitivity(model, feed, expected, 40)
        wrong = ~np.isclose(got, wanted, 0, allowed + 3 * moves[i], equal_nan=True)
        if 0 < wrong.sum() <= max(1, wrong.size / 300):  # A few move only when several ties fall the same way.
            moves = sensitivity(model, feed, expected, 3000)
            wrong = ~np.isclose(got, wanted, 0, allowed + 3 * moves[i], equal_nan=True)
        if wrong.any():
            return f"{name} has {got[wrong][0]} for {wanted[wrong][0]}, and {wrong.sum()} of {got.size} are wrong"
    return None


def smaller_models(model, feed):
    """It ends at an earlier tensor, starts from a later one, or skips a node."""
    tensors = computed_tensors(model, feed)
    nodes, inputs, outputs = list(model.graph.node), list(model.graph.input), output_names(model)
    for name, value in tensors.items():
        if value.dtype == np.float32 and [name] != outputs:
            yield rebuilt(model, nodes, inputs, [name]), feed
    for node in reversed(nodes):
        name, others = node.output[0], [other for other in nodes if other is not node]
        if len(node.output) > 1 or name not in tensors or name in outputs:
            continue
        yield rebuilt(model, others, [*inputs, port_for(name, tensors[name])], outputs), feed | {name: tensors[name]}
        source = (feed | tensors).get(node.input[0])
        if source is not None and port_for("", source) == port_for("", tensors[name]):
            others = [onnx.NodeProto.FromString(other.SerializeToString()) for other in others]
            for other in others:
                other.input[:] = [node.input[0] if given == name else given for given in other.input]
            yield rebuilt(model, others, inputs, outputs), feed


def shrunk(model, feed, run):
    """A model and a feed that still differ, and from which no single step can be taken away."""
    while smaller := next((case for case in smaller_models(model, feed) if difference(*case, run)), None):
        model, feed = smaller
    return model, feed


def check(model, feed, run):
    if difference(model, feed, run):
        model, feed = shrunk(model, feed, run)
        raise AssertionError(f"{difference(model, feed, run)}, in\n{onnx.printer.to_text(model.graph)[:4000]}")


def pith_with(**options):
    return lambda model, feed: pith.InferenceSession(model, **options).run(None, feed)
