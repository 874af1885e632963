"""Seeded random graphs, aimed at the converter's passes: layout, fusion, folding, shared values and empty tensors."""

import numpy as np
import pytest
from models import Graph, assert_close, reference

import pith


class RandomGraph:
    """Values have four axes. The first is the free batch, unless a step says otherwise."""

    def __init__(self, seed):
        self.g = Graph(seed=seed)
        self.rng = self.g.rng
        self.shape = (self.pick(1, 2), self.pick(1, 3, 8), self.pick(1, 4, 7), self.pick(1, 4, 6))
        self.is_free = seed % 2 == 0
        self.values = [
            (self.g.input(self.shape, ["N", *self.shape[1:]] if self.is_free else None, "x"), self.shape[1:])
        ]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def partner(self, shape):
        """Another value or a constant, which broadcasts to that shape."""
        fitting = [
            name for name, other in self.values if all(size in (1, own) for size, own in zip(other, shape, strict=True))
        ]
        sizes = [self.pick(1, size) for size in shape][self.pick(0, 0, 1, 3) :]
        return self.pick(*fitting) if self.rng.random() < 0.5 else self.g.noise(*sizes)

    def conv(self, x, shape):
        size, stride, groups = self.pick(1, 3), self.pick(1, 1, 2), self.pick(1, 1, shape[0])
        outputs = self.pick(shape[0], groups * self.pick(1, 2, 16))
        weights = self.g.noise(outputs, shape[0] // groups, size, size) / np.float32(size * (shape[0] // groups) ** 0.5)
        weights[self.rng.random(outputs) < self.pick(0, 0, 0.7)] = 0
        y = self.g.Conv(
            x, weights, self.pick(None, self.g.noise(outputs)), group=groups, strides=[stride] * 2, pads=[size // 2] * 4
        )
        return y, (outputs, *(-(-side // stride) for side in shape[1:]))

    def batch_norm(self, x, shape):
        return self.g.BatchNormalization(x, *self.g.noise(3, shape[0]), 1 + self.g.noise(shape[0]) ** 2), shape

    def activation(self, x, shape):
        g, bounds = self.g, np.sort(self.g.noise(2))
        return self.pick(
            g.Relu,
            g.Tanh,
            g.HardSwish,
            g.Identity,
            lambda x: g.Mul(x, g.Sigmoid(x)),
            lambda x: g.Clip(x, *bounds),
            lambda x: g.Max(x, bounds[0]),
        )(x), shape

    def binary(self, x, shape):
        operands = self.pick((x, self.partner(shape)), (self.partner(shape), x))
        return getattr(self.g, self.pick("Add", "Add", "Sub", "Mul", "Min"))(*operands), shape

    def where(self, x, shape):
        return self.g.Where(self.rng.random(shape[self.pick(0, 2) :]) < 0.5, x, self.partner(shape)), shape

    def transpose(self, x, shape):
        order = self.rng.permutation(3)
        return self.g.Transpose(x, perm=[0, *order + 1]), tuple(shape[axis] for axis in order)

    def pad(self, x, shape):
        before, after = self.rng.integers(0, 3, (2, 3)) * [self.pick(0, 0, 1), 1, 1]
        return self.g.Pad(x, [0, *before, 0, *after], np.float32(self.pick(0, 0, 1))), tuple(
            map(int, shape + before + after)
        )

    def concat(self, x, shape):
        axis = self.pick(0, 0, 1, 2)
        other, size = self.pick(
            *[(name, s[axis]) for name, s in self.values if np.array_equal(np.delete(s, axis), np.delete(shape, axis))]
        )
        if self.rng.random() < 0.3:
            other, size = self.g.Slice(other, [0], [0], [axis + 1]), 0
        return self.g.Concat(x, other, axis=axis + self.pick(1, -3)), tuple(
            own + size * (i == axis) for i, own in enumerate(shape)
        )

    def slice(self, x, shape):
        axis, step = self.pick(0, 1, 2), self.pick(1, 2, -1)
        y = self.g.Slice(x, [0 if step > 0 else -1], [step * 99], [axis + 1], [step])
        return y, tuple(-(-own // abs(step)) if i == axis else own for i, own in enumerate(shape))

    def reduce(self, x, shape):
        axes = np.flatnonzero(self.rng.random(3) < 0.5).tolist() or [0]
        keep = self.pick(0, 1)
        y = getattr(self.g, self.pick("ReduceMean", "ReduceMax"))(x, [axis + 1 for axis in axes], keepdims=keep)
        return y if keep else self.g.Unsqueeze(y, [axis + 1 for axis in axes]), tuple(
            1 if i in axes else own for i, own in enumerate(shape)
        )

    def normalize(self, x, shape):
        g = self.g
        return g.Softmax(x, axis=self.pick(1, 2, 3)) if self.pick(0, 1) else g.LayerNormalization(
            x, g.noise(shape[2]), epsilon=0.1
        ), shape

    def matmul(self, x, shape):
        if self.pick(0, 1):
            return self.g.MatMul(self.g.Tanh(x), self.g.Transpose(self.g.Tanh(x), perm=[0, 1, 3, 2])), (
                *shape[:2],
                shape[1],
            )
        columns = self.pick(1, shape[2], 5)
        return self.g.MatMul(x, self.g.noise(shape[2], columns) / np.float32(shape[2] ** 0.5)), (*shape[:2], columns)

    def reshape(self, x, shape):
        sizes = self.pick(shape[::-1], (shape[0] * shape[1], 1, shape[2]))
        return self.g.Reshape(x, self.g.Concat(self.g.Shape(x, end=1), list(sizes), axis=0), allowzero=1), sizes

    def pool(self, x, shape):
        return getattr(self.g, self.pick("MaxPool", "AveragePool"))(x, kernel_shape=[3, 3], pads=[1] * 4), shape

    def resize(self, x, shape):
        return self.g.Resize(x, None, np.float32([1, 1, 2, 1]), mode=self.pick("nearest", "linear")), (
            shape[0],
            2 * shape[1],
            shape[2],
        )

    def build(self):
        steps = (
            [self.conv] * 4
            + [self.activation, self.binary] * 3
            + [self.batch_norm, self.where, self.transpose, self.pad, self.concat]
        )
        steps += [self.slice, self.reduce, self.normalize, self.matmul, self.reshape, self.pool, self.resize]
        for _ in range(self.rng.integers(3, 16)):
            result = self.pick(*steps)(*(self.values[-1] if self.rng.random() < 0.75 else self.pick(*self.values)))
            self.values += [result] if np.prod(result[1]) < 20000 else []
        names = [name for name, _ in self.values[1:]]
        return self.g.model(*dict.fromkeys([names[-1], *(name for name in names if self.rng.random() < 0.15)]))


@pytest.mark.parametrize("first_seed", range(0, 1500, 100))
def test_random_graphs(first_seed):
    for seed in range(first_seed, first_seed + 100):
        graph = RandomGraph(seed)
        model = graph.build()
        print("seed", seed)
        session, expected = pith.InferenceSession(model), reference(model)
        for batch in (graph.shape[0], 3) if graph.is_free else graph.shape[:1]:
            feed = {"x": graph.g.noise(batch, *graph.shape[1:])}
            wanted = expected.run(None, feed)
            assert_close(session.run(None, feed), wanted, 2e-4)
        if (
            graph.is_free
        ):  # ONNX Runtime refuses an empty batch in some operators, but the shapes follow from the others.
            assert [y.shape for y in session.run(None, {"x": feed["x"][:0]})] == [(0, *y.shape[1:]) for y in wanted]
