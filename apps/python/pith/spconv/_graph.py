"""Tidies the ONNX model that tracing wrote."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx

from pith._library import UnsupportedError

_MOST_FIXED_ROWS = 16  # An input with so few, beside a longer one, is taken for a matrix or a list of settings.


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def _keep(items: Any, chosen: Sequence[Any]) -> None:
    del items[:]
    items.extend(chosen)


def _rename(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    for items in (graph.output, graph.initializer, graph.value_info):
        for item in items:
            item.name = names.get(item.name, item.name)
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(value, value) for value in values]
        for attribute in node.attribute:
            _rename(attribute.g, names)


def name_outputs(model: onnx.ModelProto, names: Sequence[str]) -> None:
    _rename(model.graph, {name: f"{name} (traced)" for name in names})  # Tracing names values after variables.
    for port, name in zip(model.graph.output, names, strict=True):
        model.graph.node.append(onnx.helper.make_node("Identity", [port.name], [name]))
        port.name = name


def keep_needed(model: onnx.ModelProto, outputs: Sequence[str], may_also_give: Sequence[str] = ()) -> None:
    """Drops what those outputs do not need. Of the others that it may give, it keeps those that cost nothing more."""
    graph, needed, nodes = model.graph, set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(_reads(node))
            nodes.append(node)
    nodes.reverse()
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in needed and node.output[0] not in needed:
            needed.add(node.output[0])
            nodes.append(node)
    if foreign := sorted({node.op_type for node in nodes if node.domain not in ("", "pith")}):
        raise UnsupportedError(f"PyTorch cannot export {', '.join(foreign)}, which the module's outputs need")
    _keep(graph.node, nodes)
    _keep(graph.output, [port for port in graph.output if port.name in needed & {*outputs, *may_also_give}])
    for items in (graph.input, graph.initializer, graph.value_info):
        _keep(items, [item for item in items if item.name in needed])
    _keep(model.opset_import, [opset for opset in model.opset_import if opset.domain in ("", "pith")])


def settle_rows(model: onnx.ModelProto, lengths: Mapping[str, int]) -> int:
    """Decides which inputs have a free number of rows. Returns the most that the example has of them."""
    ports = [port for port in model.graph.input if port.name in lengths]
    most = max((lengths[port.name] for port in ports), default=0)
    for port in ports:
        rows = port.type.tensor_type.shape.dim[0]
        if lengths[port.name] == most:
            rows.dim_param = "voxels"
        elif lengths[port.name] <= _MOST_FIXED_ROWS:
            rows.dim_value = lengths[port.name]
    return most


def values_after(model: onnx.ModelProto, op: str) -> set[str]:
    reached: set[str] = set()
    for node in model.graph.node:
        if node.op_type == op or reached.intersection(_reads(node)):
            reached.update(node.output)
    return reached
