"""Packs a model to a file, and says how it is held and run."""

import json

from models import assert_close, command, reference

import pith


class PackedModel:
    def __init__(self, model, folder, **options):
        self.model, self.path = model, pith.pack(model, folder / "model.pith", **options)
        self.session = pith.InferenceSession(self.path)
        self.size, self.memory = self.path.stat().st_size, self.session.memory

    @property
    def kernels(self):
        """Of the layers and tables of the main graph."""
        layers = json.loads(command("inspect", self.path, "--json").stdout)["layers"]
        return [layer["kernel"] for layer in layers if layer["kernel"]]

    def check(self, feed, of_largest=1e-5, model=None):
        """Against ONNX Runtime, on the same model or on one that should give the same."""
        assert_close(self.session.run(None, feed), reference(model or self.model).run(None, feed), of_largest)
