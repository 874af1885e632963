"""Pith behind ONNX's standard backend interface. It needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx.backend import base

from pith._arrays import Array
from pith._library import Error
from pith._session import InferenceSession


class PithRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **_: Any) -> tuple[Array, ...]:
        """The inputs are a dict, a list in the model's order, or a single array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [port.name for port in self.session.get_inputs()]
            if len(values) != len(names):
                raise Error(f"the model takes {len(names)} inputs, not {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        outputs = base.namedtupledict("Outputs", [port.name for port in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs))


class PithBackend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **options: Any) -> PithRep:
        if not cls.supports_device(device):
            raise Error(f"Pith runs only on the CPU, not on {device}")
        return PithRep(InferenceSession(model, **options))

    @classmethod
    def run_node(
        cls, node: Any, inputs: Sequence[Array], device: str = "CPU", outputs_info: object = None, **options: Any
    ) -> tuple[Array, ...]:
        feed = dict(zip(filter(None, node.input), inputs, strict=True))
        ports = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid(node.domain, options.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", ports, results), opset_imports=[opset])
        return cls.prepare(model, device, **options).run(feed)


is_compatible = PithBackend.is_compatible
prepare = PithBackend.prepare
run_model = PithBackend.run_model
run_node = PithBackend.run_node
supports_device = PithBackend.supports_device
