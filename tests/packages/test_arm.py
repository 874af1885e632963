"""The ARMv7 package on the smallest boards: a program's size and memory, under QEMU."""

import re
import subprocess

import numpy as np
import pytest
from models import ROOT, Graph, assert_close, reference
from onnx import load
from onnxruntime import quantization
from programs import output_of

import pith

pytestmark = pytest.mark.armv7
LARGEST_PROGRAM = 400_000
MOST_MEMORY = 12_000_000
STACK = 128 * 1024  # QEMU gives it no more.
QEMU = ["qemu-arm", "-L", "/usr/arm-linux-gnueabihf", "-s", STACK]
# Reads its input straight into the session, and writes its output.
PROGRAM = """
    #include <pith/pith.h>
    #include <stdio.h>
    int main(int argc, char** argv) {
      pith_model* model;
      pith_session* session;
      pith_error error;
      void* data;
      if (pith_model_open(argv[1], NULL, &model, &error) || pith_session_create(model, NULL, &session, &error))
        return puts(error.message), 1;
      const pith_port* port = pith_model_input(model, 0);
      size_t count = 1;
      for (int i = 0; i < port->rank; ++i) count *= (size_t)port->shape[i];
      if (pith_session_map_input(session, 0, PITH_FLOAT32, port->shape, port->rank, &data, &error) ||
          fread(data, sizeof(float), count, stdin) != count || pith_session_run(session, &error))
        return puts(error.message), 1;
      const pith_tensor* output = pith_session_output(session, 0);
      return fwrite(output->data, sizeof(float), (size_t)output->count, stdout) == 0;
    }
"""
LISTS = """
    cmake_minimum_required(VERSION 3.21)
    project(app C CXX)
    find_package(pith REQUIRED)
    add_executable(app main.c)
    pith_link_models(app model.pith)
    target_link_options(app PRIVATE -s)
"""
# MobileNetV2's stages: the expansion, the channels, the blocks and the first block's stride.
STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]


def mobilenet_v2(g):
    def conv(x, inputs, outputs, side=1, stride=1, group=1, clips=True):
        weights = g.noise(outputs, inputs // group, side, side)
        weights *= ((1.5 if clips else 1) / weights[0].size) ** 0.5
        y = g.Conv(x, weights, 0.3 * g.noise(outputs), strides=[stride] * 2, pads=[side // 2] * 4, group=group)
        return g.Clip(y, np.float32(0), np.float32(6)) if clips else y

    x, width = conv(g.input((1, 3, 224, 224)), 3, 32, 3, 2), 32
    for expansion, outputs, blocks, stride in STAGES:
        for block in range(blocks):
            wide = width * expansion
            y = conv(x, width, wide) if expansion > 1 else x
            y = conv(conv(y, wide, wide, 3, 1 if block else stride, wide), wide, outputs, clips=False)
            x, width = g.Add(x, y) if block else y, outputs
    x = g.Flatten(g.GlobalAveragePool(conv(x, width, 1280)))
    return g.Gemm(x, g.noise(1000, 1280) / 36, g.noise(1000), transB=1)


@pytest.fixture(scope="module")
def project(unpacked, tmp_path_factory):
    """A folder with int8 MobileNetV2, as ONNX Runtime's quantizer writes it, and a program that links only its ops."""
    folder, g = tmp_path_factory.mktemp("armv7"), Graph()
    model = g.save(folder / "model.onnx", mobilenet_v2(g))

    class Samples(quantization.CalibrationDataReader):
        remaining = iter([g.feed])

        def get_next(self):
            return next(self.remaining, None)

    quantization.quantize_static(
        model, model, Samples(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    pith.pack(model, folder / "model.pith")
    (folder / "main.c").write_text(PROGRAM)
    (folder / "CMakeLists.txt").write_text(LISTS)
    flags = [
        f"-DCMAKE_PREFIX_PATH={unpacked('linux-armv7')}",
        "--toolchain",
        ROOT / "cmake/toolchains/linux-armv7.cmake",
    ]
    output_of("cmake", "-S", folder, "-B", folder, "-G", "Ninja", *flags)
    output_of("cmake", "--build", folder)
    return folder, g.feed


def run(project, model, feed, cpu="cortex-a7"):
    """Also logs the system calls."""
    command = [*QEMU, "-cpu", cpu, "-strace", project[0] / "app", model]
    (image,) = feed.values()
    return subprocess.run(list(map(str, command)), input=image.tobytes(), capture_output=True, timeout=600)


def most_writable_bytes(log):
    """The peak of the heap and of every writable mapping, touched or not, but for the program's own and its stack."""
    mappings, ends, most = {}, [], 0
    for call, arguments, result in re.findall(r"^\d+ (brk|mmap2|munmap|mremap)\((.*)\) = (\w+)", log, re.M):
        words = arguments.split(",")
        assert call != "mremap"
        if call == "brk":
            ends.append(int(result, 16))
        elif call == "munmap":
            mappings.pop(int(words[0], 16), None)
        elif "PROT_WRITE" in words[2]:
            mappings[int(result, 16)] = int(words[1])
        most = max(most, sum(mappings.values()) + (ends[-1] - ends[0] if ends else 0))
    return most


def test_int8_mobilenet_v2_fits_a_small_board(project):
    folder, feed = project
    result = run(project, folder / "model.pith", feed)
    assert result.returncode == 0, result.stdout
    # One value that rounds the other way upsets every later quantizer: apps/bench/int8.py allows this model as much.
    expected = reference(load(folder / "model.onnx")).run(None, feed)
    assert_close([np.frombuffer(result.stdout, np.float32)[None]], expected, of_largest=0.08)

    size = (folder / "app").stat().st_size
    _, data, zeros = map(int, output_of("llvm-size-19", folder / "app").splitlines()[1].split()[:3])
    memory = most_writable_bytes(result.stderr.decode()) + data + zeros + STACK
    print(f"{size} bytes of program, {memory} of memory")
    assert size < LARGEST_PROGRAM
    assert (folder / "model.pith").stat().st_size * 0.9 < memory < MOST_MEMORY  # It holds the packed weights at least.


def test_layers_that_share_weights_keep_their_own_scales(project, tmp_path):
    """The requantizing kernels hold the scales inside the packed weights."""
    g = Graph()
    weights = g.DequantizeLinear(g.rng.integers(-127, 128, (24, 24, 1, 1), np.int8), np.float32(2**-9))
    x = g.input((1, 24, 5, 5))
    for scale, zero in ((2**-5, 128), (2**-4, 100), (2**-6, 120)):
        x = g.Conv(x, weights) if len(g.nodes) > 1 else x
        levels = np.float32(scale), np.uint8(zero)
        x = g.DequantizeLinear(g.QuantizeLinear(x, *levels), *levels)
    result = run(project, pith.pack(g.model(x), tmp_path / "shared.pith"), g.feed)
    assert result.returncode == 0, result.stdout
    (expected,) = reference(g.model(x)).run(None, g.feed)
    np.testing.assert_array_equal(np.frombuffer(result.stdout, np.float32), expected.ravel())


def test_a_core_without_vfpv4_is_refused(project):
    result = run(project, project[0] / "model.pith", project[1], "cortex-a9")
    assert (result.returncode, result.stdout) == (1, b"this processor lacks NEON with VFPv4\n")
