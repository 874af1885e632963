"""pith pack --calibrate and calibrate=. The float results come from ONNX Runtime."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from models import CASES, COMMAND, DIGITS, Graph, command, reference
from PIL import Image

import pith

SHAPE = (1, 3, 16, 16)


def conv(g, x, inputs, outputs, kernel=3, groups=1, weights=None):
    if weights is None:
        weights = g.noise(outputs, inputs // groups, kernel, kernel) / np.float32(kernel * (inputs / groups) ** 0.5)
    return g.Conv(x, weights, g.noise(outputs) / 10, pads=[kernel // 2] * 4, group=groups)


def residual(g, x):
    x = g.MaxPool(g.Relu(conv(g, x, 3, 16)), kernel_shape=[2, 2], strides=[2, 2])
    x = g.Relu(g.Add(conv(g, g.Relu(conv(g, x, 16, 16)), 16, 16), x))
    return conv(g, g.Concat(x, conv(g, x, 16, 8, 1), axis=1), 24, 8)


def mobile(g, x):
    x = conv(g, x, 3, 16)
    x = g.Relu(conv(g, g.Relu(conv(g, g.Mul(x, g.Sigmoid(x)), 16, 32, 1)), 32, 32, groups=32))
    x = g.Mul(x, g.Sigmoid(conv(g, g.GlobalAveragePool(x), 32, 32, 1)))
    return g.Gemm(g.Flatten(g.GlobalAveragePool(conv(g, x, 32, 16, 1))), g.noise(16, 10), g.noise(10))


def upsampling(g, x):
    x = g.LeakyRelu(g.ConvTranspose(g.Relu(conv(g, x, 3, 8)), g.noise(8, 4, 2, 2), strides=[2, 2], group=2))
    first, second = g.Split(
        g.Resize(x, None, np.float32([1, 1, 2, 2]), mode="linear"), axis=1, num_outputs=2, outputs=2
    )
    return conv(g, g.Add(first, conv(g, second, 4, 4)), 4, 3)


def feeds(count, seed=0, shape=SHAPE):
    rng = np.random.default_rng(seed)
    return [{"x": rng.standard_normal(shape, np.float32)} for _ in range(count)]


def saved(build, folder):
    g = Graph()
    return g.save(folder / "model.onnx", build(g, g.input(SHAPE, name="x")))


def error_of(packed, path, samples):
    ours, exact = pith.InferenceSession(packed), reference(onnx.load(path))
    actual, expected = (np.array([session.run(None, feed)[0] for feed in samples]) for session in (ours, exact))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def layers_of(packed):
    return json.loads(command("inspect", packed, "--json").stdout)["layers"]


def float_layers(packed):
    return [layer for layer in layers_of(packed) if layer["op"] in ("Conv", "ConvTranspose", "Linear")]


def metadata(packed):
    return pith.InferenceSession(packed).get_modelmeta().custom_metadata_map


@pytest.fixture
def model(tmp_path):
    return saved(residual, tmp_path)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "samples").mkdir()
    for number, feed in enumerate(feeds(8)):
        np.save(tmp_path / "samples" / f"{number}.npy", feed["x"])
    return tmp_path / "samples"


@pytest.mark.parametrize("ranges", ["minmax", "mse"])
@pytest.mark.parametrize("build", [residual, mobile, upsampling])
def test_every_layer_becomes_int8_and_the_reported_error_is_true(build, ranges, tmp_path):
    path = saved(build, tmp_path)
    packed = pith.pack(path, calibrate=iter(feeds(8)), ranges=ranges)
    assert float_layers(packed) == []
    assert float(metadata(packed)["calibration.error"]) == pytest.approx(error_of(packed, path, feeds(8)), rel=0.01)
    assert 0 < error_of(packed, path, feeds(8, seed=1)) < 0.05


def test_no_float_tensor_lies_between_the_layers(model, folder):
    ops = [layer["op"] for layer in layers_of(pith.pack(model, calibrate=folder))]
    assert (ops.count("Quantize"), ops.count("Dequantize"), ops.count("Binary")) == (1, 0, 0)


def test_the_command_shows_progress_and_reports(model, folder):
    result = command("pack", model, "--calibrate", folder)
    assert result.stdout == ""
    assert re.search(
        r"Calibrating: .*%\n.*8 samples.*5 of 5 layers in int8\nThe error against float is [\d.]+%; --max-error is 5%",
        result.stderr,
        re.S,
    )


def test_every_kind_of_sample_gives_the_same_file(model, tmp_path):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (8, 16, 16, 3), np.uint8)
    arrays = np.float32(pixels[..., ::-1].transpose(0, 3, 1, 2)[:, None]) / 64 - 2
    writers = {
        "PNG": lambda path, n: Image.fromarray(pixels[n]).save(path),
        "npy": lambda path, n: np.save(path, np.float64(arrays[n])),
        "npz": lambda path, n: (np.savez if n % 2 else np.savez_compressed)(path, **{"x" if n else "arr_0": arrays[n]}),
    }
    recipe = {"channels": "bgr", "scale": "1/64", "mean": 2}
    expected = pith.pack(model, calibrate=list(arrays), **recipe).read_bytes()
    for suffix, write in writers.items():
        for n in range(8):
            (inner := tmp_path / suffix / f"class é {n // 4}").mkdir(parents=True, exist_ok=True)
            write(inner / f"{n}.{suffix}", n)
        (tmp_path / suffix / ".DS_Store").write_text("hidden")
        assert pith.pack(model, calibrate=tmp_path / suffix, **recipe).read_bytes() == expected


def test_several_inputs_and_free_sizes(tmp_path):
    g = Graph()
    ids, gain = g.input(np.zeros((1, 4), np.int64), [1, "length"], "ids:0"), g.input((1,), name="a/gain")
    hidden = g.Gelu(g.MatMul(g.Mul(g.Gather(g.noise(50, 32), ids), gain), g.noise(32, 64) / 6))
    path = g.save(tmp_path / "model.onnx", g.MatMul(hidden, g.noise(64, 8)))
    samples = [{ids: g.rng.integers(0, 50, (1, 5 + n)), gain: np.float32([1 + n / 8])} for n in range(8)]
    packed = pith.pack(path, calibrate=samples)
    assert float_layers(packed) == []
    assert error_of(packed, path, samples[3:4]) < 0.05
    with pytest.raises(pith.Error, match='feed 2: it has nothing for input "a/gain"'):
        pith.pack(path, calibrate=[*samples[:2], {ids: samples[0][ids]}])
    with pytest.raises(pith.Error, match=r"feed 0: the model takes 2 inputs"):
        pith.pack(path, calibrate=[samples[0][ids]])


def test_point_clouds_go_through_the_voxel_settings(tmp_path):
    g = Graph()
    x = g.input((5, 4), ["voxels", 4], "features")
    coordinates = g.input(np.zeros((300, 4), np.int32), ["voxels", 4], "coordinates")
    path = g.save(tmp_path / "model.onnx", g.MatMul(g.Relu(g.MatMul(x, g.noise(4, 16))), g.noise(16, 4)))
    settings = {"voxel_size": (1, 1, 1), "point_range": (0, 0, 0, 8, 8, 8), "max_points": 4, "max_voxels": 600}
    scans = np.float32(g.rng.uniform(0, 8, (8, 300, 4)))
    (tmp_path / "scans").mkdir()
    for number, scan in enumerate(scans):
        scan.tofile(tmp_path / "scans" / f"{number}.bin")
    packed = pith.pack(path, calibrate=tmp_path / "scans", point_columns=4, **settings)
    assert float_layers(packed) == []
    assert error_of(packed, path, [{x: scans[0], coordinates: g.feed[coordinates]}]) < 0.02


@pytest.mark.filterwarnings("ignore:too few")
def test_sparse_convolution():
    case = CASES / "sparse" / "nvidia_backbone" / "model.onnx"
    tensors = {path.stem: onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in case.parent.glob("*_0/*.pb")}
    feed = {port.name: tensors[f"input_{i}"] for i, port in enumerate(pith.InferenceSession(case).get_inputs())}
    errors = []
    for limit in (1, 0.002):
        actual = pith.InferenceSession(case, calibrate=[feed], max_error=limit).run(None, feed)[0]
        errors.append(np.linalg.norm(np.float32(actual) - tensors["output_0"]) / np.linalg.norm(tensors["output_0"]))
    assert errors[1] < 0.003 < errors[0] < 0.05


def test_a_pruned_layer_stays_pruned(tmp_path):
    g = Graph()
    weights = g.noise(64, 64, 1, 1) * np.repeat(g.rng.random((16, 64, 1, 1)) < 0.15, 4, axis=0)
    path = g.save(tmp_path / "model.onnx", conv(g, g.input((1, 64, 4, 4), name="x"), 64, 64, 1, weights=weights))
    samples = feeds(8, shape=(1, 64, 4, 4))
    packed = pith.pack(path, calibrate=samples)
    (layer,) = [layer for layer in layers_of(packed) if layer["op"] == "IntegerLayer"]
    assert layer["block"] == "4x1"
    assert layer["zeros"] >= np.mean(weights == 0) - 1e-6
    assert error_of(packed, path, samples) < 0.02


def test_the_layer_that_hurts_stays_float_until_the_limit_allows_it(tmp_path):
    def with_a_loud_channel(g, x):
        loud, deaf = g.noise(16, 8, 1, 1), g.noise(8, 16, 1, 1) / 4
        loud[0] *= 300
        deaf[:, 0] /= 300
        x = conv(g, g.Relu(conv(g, x, 3, 8)), 8, 16, 1, weights=loud)
        x = conv(g, x, 16, 8, 1, weights=deaf)
        g.nodes[-1].name = "culprit"
        return conv(g, g.Relu(x), 8, 8)

    path = saved(with_a_loud_channel, tmp_path)
    packed = pith.pack(path, calibrate=feeds(8))
    assert [(layer["name"], layer["float_reason"]) for layer in float_layers(packed)] == [
        ("culprit", "int8 would exceed --max-error")
    ]
    assert error_of(packed, path, feeds(8)) <= 0.05
    assert error_of(pith.pack(path, calibrate=feeds(8), max_error="100%"), path, feeds(8)) > 0.2
    assert error_of(pith.pack(path, calibrate=feeds(8), max_error=0.015), path, feeds(8)) <= 0.015
    assert error_of(pith.pack(path, calibrate=feeds(8), max_error=0), path, feeds(8)) < 1e-5


def test_biases_make_up_for_rounded_weights(tmp_path):
    g = Graph()
    weights = np.full((256, 4), 0.4 / 127, np.float32)  # All but the first round to zero.
    weights[0] = 1
    path = g.save(tmp_path / "model.onnx", g.MatMul(g.input((16, 256), name="x"), weights))
    samples = [{"x": 1 + feed["x"] / 10} for feed in feeds(8, shape=(16, 256))]
    packed = pith.pack(path, calibrate=samples, max_error=1)
    assert float_layers(packed) == []
    assert error_of(packed, path, samples) < 0.01  # Uncorrected, it would be 0.44.


def test_clipping_ignores_what_an_activation_flattens(tmp_path):
    def with_deep_negatives(g, x):
        x = g.Conv(x, g.noise(8, 3, 1, 1), np.float32([-200, 0, 0, 0, 0, 0, 0, 0]))
        return conv(g, g.HardSwish(x), 8, 8)

    path = saved(with_deep_negatives, tmp_path)
    errors = {
        ranges: error_of(pith.pack(path, calibrate=feeds(8), ranges=ranges, max_error=1), path, feeds(8, seed=1))
        for ranges in ("minmax", "mse", "auto")
    }
    assert errors["auto"] == errors["mse"] < errors["minmax"] / 3


def test_faint_channels_before_a_depthwise_layer_are_amplified(tmp_path):
    def with_faint_channels(g, x):
        sizes = np.float32([1] + [1 / 60] * 7).reshape(8, 1, 1, 1)
        x = g.Relu(g.Conv(x, g.noise(8, 3, 3, 3) * sizes))
        return g.Conv(x, g.noise(8, 1, 3, 3) / sizes, group=8)

    path = saved(with_faint_channels, tmp_path)
    assert error_of(pith.pack(path, calibrate=feeds(8), max_error=1), path, feeds(8, seed=1)) < 0.04


def test_a_choice_is_measured_before_it_is_made(tmp_path):
    def choosing(g, x):
        scores = g.Flatten(conv(g, g.Relu(conv(g, x, 3, 8)), 8, 4))
        chosen = g.Gather(g.noise(1024, 8), g.ArgMax(scores, axis=1, keepdims=0))
        return g.MatMul(chosen, g.noise(8, 8))

    packed = pith.pack(saved(choosing, tmp_path), calibrate=feeds(8))
    assert [layer["float_reason"] for layer in float_layers(packed)] == ["calibration cannot measure its error"]
    assert 0 < float(metadata(packed)["calibration.error"]) < 0.05


def damaged_npz(path):
    np.savez(path, x=np.zeros(SHAPE, np.float32))
    contents = bytearray(path.read_bytes())
    contents[1000] = 1
    path.write_bytes(contents)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("bad.npy", lambda path: np.save(path, np.zeros((1, 16, 16, 3), np.float32)), "channels-last"),
        ("bad.npy", lambda path: np.save(path, np.full(SHAPE, np.nan, np.float32)), "NaN or infinity"),
        ("bad.npy", lambda path: path.write_bytes(b""), "empty"),
        ("bad.npz", lambda path: np.savez(path, y=1, z=2), 'no input "y"'),
        ("bad.npz", lambda path: path.write_bytes(b"PK\x03\x04" + bytes(40)), "cut short"),
        ("bad.npz", damaged_npz, "damaged"),
        ("bad.jpg", lambda path: path.write_bytes(b"\xff\xd8\xff" + bytes(40)), "damaged"),
        ("bad.bin", lambda path: path.write_bytes(bytes(16)), "--voxel-size"),
        ("bad.png", lambda path: path.symlink_to("nowhere"), "can be read"),
    ],
)
def test_a_bad_sample_is_named(model, folder, name, write, cause):
    write(folder / name)
    assert re.search(f'error: .*/{name}".*{cause}', command("pack", model, "--calibrate", folder, status=1).stderr)
    assert not model.with_suffix(".pith").exists()


def test_too_few_samples_and_other_files(model, tmp_path):
    assert "does not exist" in command("pack", model, "--calibrate", tmp_path / "few", status=1).stderr
    (tmp_path / "few").mkdir()
    (tmp_path / "few" / "photo.webp").write_text("")
    message = command("pack", model, "--calibrate", tmp_path / "few", status=1).stderr
    assert re.search(r'left out.*photo\.webp"\nerror: .*few" has no samples', message)
    np.save(tmp_path / "few" / "only.npy", feeds(1)[0]["x"])
    assert re.search(r"too few .*only\.npy", command("pack", model, "--calibrate", tmp_path / "few").stderr)
    with pytest.warns(UserWarning, match="too few .* feed 0 and 1 more"):
        pith.pack(model, calibrate=feeds(2))
    with pytest.raises(pith.Error, match="no samples"):
        pith.pack(model, calibrate=[])


def test_what_cannot_be_calibrated(model, folder, tmp_path):
    assert "needs --calibrate" in command("pack", model, "--max-error", "1%", status=2).stderr
    assert "write 5%" in command("pack", model, "--calibrate", folder, "--max-error", 5, status=2).stderr
    with pytest.raises(pith.Error, match="iterable of feeds, not a dict"):
        pith.pack(model, calibrate=feeds(1)[0])
    with pytest.raises(pith.UnsupportedError):
        pith.pack(saved(lambda g, x: g.Unheard(x, domain="elsewhere"), tmp_path), calibrate=folder)
    with pytest.raises(pith.Error, match="finds no convolution"):
        pith.pack(saved(lambda g, x: g.Relu(x), tmp_path), calibrate=folder)
    quantized = saved(lambda g, x: g.QuantizeLinear(conv(g, x, 3, 4), np.float32(0.1)), tmp_path)
    assert "quantized already" in command("pack", quantized, "--calibrate", folder, status=1).stderr


def linked_pictures(folder, count):
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.png").symlink_to(DIGITS / "digit.png")
    return folder


def test_memory_does_not_grow_with_the_samples(tmp_path):
    g = Graph()
    path = g.save(tmp_path / "model.onnx", conv(g, g.Relu(conv(g, g.input((1, 3, 128, 128)), 3, 4, 1)), 4, 4, 1))
    # A small parent, because a child's peak starts at its parent's size.
    script = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)[2].ru_maxrss)"

    def peak_kb(count):
        words = [COMMAND, "pack", path, "--calibrate", linked_pictures(tmp_path / str(count), count)]
        result = subprocess.run([sys.executable, "-S", "-c", script, *words], capture_output=True, text=True)
        assert f"{count} samples" in result.stderr
        return int(result.stdout)

    assert peak_kb(200) - peak_kb(10) < 3000  # Their inputs alone take 37,000.


@pytest.mark.parametrize("way", ["command", "python"])
def test_ctrl_c_leaves_nothing(way, tmp_path):
    g = Graph()
    path = g.save(tmp_path / "model.onnx", conv(g, conv(g, g.input((1, 3, 256, 256)), 3, 64), 64, 64))
    folder = linked_pictures(tmp_path / "samples", 1000)
    script = "import pith, sys; pith.pack(sys.argv[1], calibrate=sys.argv[2])"
    words = [COMMAND, "pack", path, "--calibrate"] if way == "command" else [sys.executable, "-c", script, path]
    with subprocess.Popen([*words, folder], stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": tmp_path}) as process:
        assert process.stderr.readline().startswith(b"Calibrating")
        start = time.monotonic()
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == -signal.SIGINT
    assert time.monotonic() - start < 10
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "samples"]
