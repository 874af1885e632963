"""Seeded random graphs, grown from the patterns that the converter's passes rewrite."""

import numpy as np
from models import Graph

f32 = np.float32
MICROSOFT = {"domain": "com.microsoft"}

# Each way to spell an activation, as a function of the graph and its argument.
ACTIVATIONS = {
    **{name: lambda g, x, name=name: getattr(g, name)(x) for name in [
        "Relu", "Tanh", "Sigmoid", "HardSwish", "HardSigmoid", "Identity", "Elu", "Selu", "Celu", "Softplus",
        "Softsign", "Mish", "Gelu", "Erf", "Abs", "Neg", "Sin", "Cos", "Atan", "Asinh", "Sign", "Floor", "Ceil",
        "Round"]},
    "leaky": lambda g, x: g.LeakyRelu(x, alpha=0.2),
    "reversing_leaky": lambda g, x: g.LeakyRelu(x, alpha=-0.5),
    "threshold": lambda g, x: g.ThresholdedRelu(x, alpha=0.3),
    "negative_threshold": lambda g, x: g.ThresholdedRelu(x, alpha=-0.3),
    "relu6": lambda g, x: g.Clip(x, f32(0), f32(6)),
    "clip": lambda g, x: g.Clip(x, *np.sort(g.noise(2))),
    "max": lambda g, x: g.Max(x, g.noise()),
    "min": lambda g, x: g.Min(g.noise(), x),
    "prelu": lambda g, x: g.PRelu(x, g.noise(1)),
    "shrink": lambda g, x: g.Shrink(x, lambd=0.4, bias=0.1),
    "silu": lambda g, x: g.Mul(x, g.Sigmoid(x)),
    "quick_gelu": lambda g, x: g.QuickGelu(x, **MICROSOFT),
    "gelu_tanh": lambda g, x: g.Gelu(x, approximate="tanh"),
    "spelled_gelu": lambda g, x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, f32(2**0.5))), f32(1))), f32(0.5)),
    "spelled_hard_swish": lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, f32(3)), f32(0), f32(6))), f32(6)),
    "exp": lambda g, x: g.Exp(g.Min(x, f32(2))),
    "guarded_log": lambda g, x: g.Mul(g.Log(g.Clip(x, f32(1e-38))), f32(0.02)),
    "root": lambda g, x: g.Sqrt(g.Relu(x)),
}  # fmt: skip

# Those that ONNX Runtime's optimizer writes into a FusedGemm.
FUSED = {
    **{name: {} for name in ["Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"]},
    **{name: {"activation_alpha": 0.3} for name in ["LeakyRelu", "Elu", "ThresholdedRelu"]},
    **{name: {"activation_alpha": 0.3, "activation_beta": 0.6} for name in ["HardSigmoid", "ScaledTanh"]},
    "Selu": {"activation_alpha": 1.5, "activation_gamma": 1.1},
}


class RandomGraph:
    """Each value is a name and its three sizes after the batch. A step takes one, and gives another."""

    def __init__(self, seed):
        self.g = Graph(seed=seed)
        self.rng = self.g.rng
        self.shape = (self.pick(1, 2), self.pick(1, 3, 8, 16), self.pick(1, 4, 7, 12), self.pick(1, 4, 6, 13))
        self.declared = [("N", *self.shape[1:]), self.shape, ("N", self.shape[1], "H", "W")][seed % 3]
        self.is_quantized = self.chance(0.25)
        self.options = {"sparse": self.pick("auto", "auto", "on", "off"), "threads": self.pick(1, 1, 1, 2)}
        self.options["isa_limit"] = self.pick(None, None, "avx2", "baseline")
        self.options["activation_bytes"] = 1 if seed % 4 == 3 else None  # One byte puts all that can be into strips.
        self.values = [(self.g.input(self.shape, self.declared, "x"), self.shape[1:])]
        self.model = self.grow()

    def feeds(self):
        """At each size that the model leaves free. A third of each picture is black."""
        batches = (self.shape[0], 3) if self.declared[0] == "N" else self.shape[:1]
        for batch in batches:
            x = self.g.noise(batch, *self.shape[1:])
            x[:, :, : self.shape[2] // 3] = 0
            yield {"x": x}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability):
        return self.rng.random() < probability

    def partner(self, shape):
        """Another value or a constant, which broadcasts to that shape."""
        fitting = [
            name for name, other in self.values if all(n in (1, own) for n, own in zip(other, shape, strict=True))
        ]
        sizes = [self.pick(1, size) for size in shape][self.pick(0, 0, 1, 3) :]
        return self.pick(*fitting) if fitting and self.chance(0.5) else self.g.noise(*sizes)

    def rounded(self, x):
        """Through a quantizer, if the graph has them."""
        if not self.is_quantized or self.chance(0.1):
            return x
        zero = self.pick(np.uint8(0), np.uint8(128), np.uint8(93), np.int8(0), np.int8(-20))
        scale = f32(self.pick(0.031, 0.031, 0.0173, 0.047))
        return self.g.DequantizeLinear(self.g.QuantizeLinear(x, scale, zero), scale, zero)

    def weights(self, shape, output_axis=0):
        """Dense, pruned or with dead channels; and as float32, float16 or quantized."""
        g, outputs = self.g, shape[output_axis]
        values = g.noise(*shape) / f32((np.prod(shape) / outputs) ** 0.5)
        rows = np.moveaxis(values, output_axis, 0)
        rows[self.rng.random(outputs) < self.pick(0, 0, 0.7)] = 0
        rows[:, self.rng.random(rows.shape[1]) < self.pick(0, 0, 0, 0.7)] = 0
        if self.chance(0.2):
            height = self.pick(1, 4)
            rows *= (self.rng.random((-(-outputs // height), *rows.shape[1:])) < 0.15).repeat(height, 0)[:outputs]
        if not self.is_quantized and self.chance(0.8):
            return values if self.chance(0.9) else g.Cast(values.astype(np.float16), to=1)
        axis, block = self.pick(output_axis, output_axis, output_axis, 1 - output_axis), self.pick(0, 0, 0, 2, 16)
        sizes = [-(-size // block) if i == axis else size for i, size in enumerate(shape)] if block else [shape[axis]]
        scales = f32(self.rng.uniform(1, 2, self.pick(sizes, sizes, []))) * f32(
            np.abs(values).max(initial=0.1) / self.pick(100, 7)
        )
        zeros = self.pick(np.int8(0), np.int8(0), np.uint8(128), np.uint8(111)) + np.zeros(scales.shape, bool)
        layout = {"axis": axis, "block_size": block} if scales.ndim else {}
        return g.DequantizeLinear(g.QuantizeLinear(values, scales, zeros, **layout), scales, zeros, **layout)

    def bias(self, outputs):
        return self.pick(None, self.g.noise(outputs))

    def conv(self, x, shape):
        size, stride, groups = self.pick(1, 1, 3, 3, 5), self.pick(1, 1, 1, 2), self.pick(1, 1, 1, shape[0])
        groups = groups // 2 if groups % 2 == 0 and self.chance(0.3) else groups
        outputs, dilation = (
            self.pick(shape[0], groups * self.pick(1, 2, 16, 24 if groups == 1 else 3)),
            self.pick(1, 1, 1, 2),
        )
        window = {
            "group": groups,
            "strides": [stride] * 2,
            "dilations": [dilation] * 2,
            "pads": [size // 2 * dilation] * 4,
        }
        y = self.g.Conv(
            self.rounded(x), self.weights((outputs, shape[0] // groups, size, size)), self.bias(outputs), **window
        )
        return y, (outputs, *(-(-side // stride) for side in shape[1:]))

    def conv_transpose(self, x, shape):
        size, outputs = self.pick(1, 2, 3), self.pick(2, 8)
        y = self.g.ConvTranspose(
            self.rounded(x), self.weights((shape[0], outputs, size, size), 1), self.bias(outputs), strides=[2, 2]
        )
        return y, (outputs, *(2 * side - 2 + size for side in shape[1:]))

    def block(self, x, shape):
        """Two layers with something between them, and a residual."""
        width, size = self.pick(9, 16, 32), self.pick(1, 3)
        y = self.g.Conv(self.rounded(x), self.weights((width, shape[0], 1, 1)), self.bias(width))
        inner = (width, *shape[1:])
        for _ in range(self.pick(1, 1, 2, 3)):
            y, _ = self.pick(self.activation, self.activation, self.affine, self.pool)(y, inner)
        y = self.g.Conv(
            self.rounded(y), self.weights((shape[0], width, size, size)), self.bias(shape[0]), pads=[size // 2] * 4
        )
        return self.g.Add(self.rounded(y), self.rounded(x)), shape

    def branches(self, x, shape):
        """Layers side by side, or GhostNet's one after the other. They are joined, and then get their epilogue."""
        g, width, size = self.g, self.pick(3, 8, 20), self.pick(1, 3, 5)
        first = g.Conv(self.rounded(x), self.weights((width, shape[0], 1, 1)), self.bias(width))
        source, inputs, groups = self.pick((x, shape[0], 1), (first, 1, width))
        second = g.Conv(source, self.weights((width, inputs, size, size)), group=groups, pads=[size // 2] * 4)
        result = g.Concat(first, second, axis=1), (2 * width, *shape[1:])
        for _ in range(self.pick(0, 1, 2, 3)):
            result = self.pick(self.activation, self.affine, self.binary, self.reshape)(*result)
        return result

    def gate(self, x, shape):
        gate = self.g.Expand(self.partner(shape), self.g.Shape(x))
        return self.pick(self.g.Mul, self.g.Sub)(*self.pick((x, gate), (gate, x))), shape

    def tokens(self, x, shape):
        """From a map to its pixels as rows, through a layer, and back."""
        g, width = self.g, self.pick(shape[0], 8)
        batch = g.Shape(x, end=1)
        rows = g.Reshape(x, g.Concat(batch, [shape[0], shape[1] * shape[2]], axis=0), allowzero=1)
        y = g.Transpose(g.MatMul(g.Transpose(rows, perm=[0, 2, 1]), self.weights((shape[0], width), 1)), perm=[0, 2, 1])
        return g.Reshape(y, g.Concat(batch, [width, *shape[1:]], axis=0), allowzero=1), (width, *shape[1:])

    def perceptron(self, x, shape):
        name, width = self.pick(*FUSED), self.pick(9, 32)
        rows = self.g.Reshape(x, [-1, shape[2]])
        hidden = self.g.FusedGemm(
            rows, self.weights((shape[2], width), 1), self.g.noise(width), activation=name, **FUSED[name], **MICROSOFT
        )
        y = self.g.Gemm(self.rounded(hidden), self.weights((shape[2], width)), self.bias(shape[2]), transB=1)
        return self.g.Reshape(y, self.g.Shape(x), allowzero=1), shape

    def box_filter(self, x, shape):
        """It is exactly zero where its window is black, and what follows magnifies anything else."""
        g, outputs = self.g, self.pick(8, 32)
        y = g.Conv(g.Mul(x, x), np.abs(g.noise(outputs, shape[0], 3, 3)) / f32(9 * shape[0]), pads=[1] * 4)
        return self.pick(g.Sqrt, g.Sign, lambda y: g.Div(y, g.Add(y, f32(1e-38))))(y), (outputs, *shape[1:])

    def affine(self, x, shape):
        g, channels = self.g, shape[0]
        if self.chance(0.4):
            return g.BatchNormalization(x, *g.noise(3, channels), 1 + g.noise(channels) ** 2), shape
        factors = self.pick(f32(1), f32(-1), g.noise(channels, 1, 1)) * f32(
            self.rng.uniform(0.5, 2, (self.pick(1, channels), 1, 1))
        )
        return self.pick(g.Mul, g.Mul, g.Add, g.Sub)(*self.pick((x, factors), (factors, x))), shape

    def activation(self, x, shape):
        return ACTIVATIONS[self.pick("Relu", *[self.pick(*ACTIVATIONS)] * 4)](self.g, x), shape

    def binary(self, x, shape):
        operands = self.pick((self.rounded(x), self.partner(shape)), (self.partner(shape), x))
        return getattr(self.g, self.pick("Add", "Add", "Sub", "Mul", "Min"))(*operands), shape

    def where(self, x, shape):
        return self.g.Where(self.rng.random(shape[self.pick(0, 2) :]) < 0.5, x, self.partner(shape)), shape

    def transpose(self, x, shape):
        order = self.rng.permutation(3)
        return self.g.Transpose(self.rounded(x), perm=[0, *order + 1]), tuple(shape[axis] for axis in order)

    def pad(self, x, shape):
        mode = self.pick("constant", "constant", "reflect", "edge")
        amounts = self.rng.integers(0, 3, (2, 3)) * [self.pick(0, 0, 1), 1, 1]
        before, after = np.minimum(amounts, np.array(shape) - 1) if mode == "reflect" else amounts
        y = self.g.Pad(self.rounded(x), [0, *before, 0, *after], f32(self.pick(0, 0, 1)), mode=mode)
        return y, tuple(map(int, shape + before + after))

    def concat(self, x, shape):
        axis = self.pick(0, 0, 1, 2)
        fitting = [
            (name, s[axis]) for name, s in self.values if np.array_equal(np.delete(s, axis), np.delete(shape, axis))
        ]
        other, size = self.pick(*fitting)
        if self.chance(0.3):
            other, size = self.g.Slice(other, [0], [0], [axis + 1]), 0
        y = self.g.Concat(self.rounded(x), self.rounded(other), axis=axis + self.pick(1, -3))
        return y, tuple(own + size * (i == axis) for i, own in enumerate(shape))

    def slice(self, x, shape):
        axis, step = self.pick(0, 1, 2), self.pick(1, 2, -1)
        y = self.g.Slice(self.rounded(x), [0 if step > 0 else -1], [step * 999], [axis + 1], [step])
        return y, tuple(-(-own // abs(step)) if i == axis else own for i, own in enumerate(shape))

    def split(self, x, shape):
        if shape[0] < 2:
            return self.g.Identity(x), shape
        sizes = [shape[0] // 2, shape[0] - shape[0] // 2]
        return self.g.Concat(*self.g.Split(self.rounded(x), sizes, axis=1, outputs=2)[::-1], axis=1), shape

    def reduce(self, x, shape):
        axes = [axis + 1 for axis in np.flatnonzero(self.rng.random(3) < 0.5).tolist() or [0]]
        keep = self.pick(0, 1)
        y = getattr(self.g, self.pick("ReduceMean", "ReduceMax"))(self.rounded(x), axes, keepdims=keep)
        return y if keep else self.g.Unsqueeze(y, axes), tuple(
            1 if i + 1 in axes else own for i, own in enumerate(shape)
        )

    def normalize(self, x, shape):
        g, axis = self.g, self.pick(1, 2, 3, -1)
        form = self.pick("softmax", "spelled_softmax", "layer", "spelled_layer", "instance", "group", "viewed_group")
        if form == "softmax":
            return g.Softmax(x, axis=axis), shape
        if form == "spelled_softmax":
            powers = g.Exp(g.Sub(x, g.ReduceMax(x, [axis])))
            return g.Div(powers, g.ReduceSum(powers, [axis])), shape
        if form == "layer":
            return g.LayerNormalization(x, g.noise(shape[2]), epsilon=0.1), shape
        if form == "instance":
            return g.InstanceNormalization(x, *g.noise(2, shape[0]), epsilon=0.1), shape
        groups = self.pick(*(count for count in (1, 2, 3, 4) if shape[0] % count == 0))
        if form == "group":
            return g.GroupNormalization(x, *g.noise(2, shape[0]), num_groups=groups, epsilon=0.1), shape
        if form == "viewed_group":
            rows = g.Reshape(x, [0, groups, int(np.prod(shape)) // groups])
            unit = g.InstanceNormalization(rows, *g.noise(2, groups), epsilon=0.1)
            return g.Reshape(unit, g.Shape(x), allowzero=1), shape
        centred = g.Sub(x, g.ReduceMean(x, [axis]))
        deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, f32(2)), [axis]), f32(0.1)))
        return g.Add(g.Mul(g.Div(centred, deviation), g.noise(shape[2])), g.noise(shape[2])), shape

    def matmul(self, x, shape):
        columns = self.pick(1, shape[2], 5, 20)
        return self.g.MatMul(self.rounded(x), self.weights((shape[2], columns), 1)), (*shape[:2], columns)

    def attention(self, x, shape):
        g = self.g
        scores = g.Mul(g.MatMul(g.Tanh(x), g.Transpose(g.Tanh(x), perm=[0, 1, 3, 2])), f32(0.4))
        if self.chance(0.3):
            return scores, (*shape[:2], shape[1])
        return g.MatMul(g.Softmax(g.Add(scores, g.noise(shape[1])) if self.chance(0.5) else scores), x), shape

    def reshape(self, x, shape):
        sizes = self.pick(shape[::-1], (shape[0] * shape[1], 1, shape[2]))
        return self.g.Reshape(
            self.rounded(x), self.g.Concat(self.g.Shape(x, end=1), list(sizes), axis=0), allowzero=1
        ), sizes

    def pool(self, x, shape):
        pool = getattr(self.g, self.pick("MaxPool", "AveragePool"))
        return pool(self.rounded(x), kernel_shape=[3, 3], pads=[1] * 4), shape

    def resize(self, x, shape):
        y = self.g.Resize(self.rounded(x), None, f32([1, 1, 2, 1]), mode=self.pick("nearest", "linear"))
        return y, (shape[0], 2 * shape[1], shape[2])

    def grow(self):
        steps = [self.conv] * 5 + [self.activation, self.binary] * 3 + [self.block, self.affine, self.pad] * 2
        steps += [self.where, self.transpose, self.concat, self.slice, self.split, self.reduce, self.normalize]
        steps += [self.matmul, self.attention, self.reshape, self.pool, self.resize, self.conv_transpose]
        steps += [self.perceptron, self.box_filter, self.branches, self.gate, self.tokens, self.normalize]
        count = self.rng.integers(3, 13)
        while len(self.values) <= count:
            nodes = len(self.g.nodes)
            result = self.pick(*steps)(*(self.values[-1] if self.chance(0.75) else self.pick(*self.values)))
            if np.prod(result[1]) < 12000 and result[1][0] <= 128:
                self.values.append(result)
            else:
                del self.g.nodes[nodes:]
        names = [name for name, _ in self.values[1:]]
        return self.g.model(*dict.fromkeys([self.rounded(names[-1]), *(name for name in names if self.chance(0.15))]))
