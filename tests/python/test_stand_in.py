"""Pith under ONNX Runtime's names. A test that takes `ort` runs on the real package too."""

import importlib
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import ROOT, Graph, onnxruntime
from onnx import TensorProto, helper
from programs import output_of

import pith

f32 = np.float32
X, Y = f32([[1, 2]]), f32([[3, 4]])


@pytest.fixture(params=["onnxruntime", "pith._standin.onnxruntime"], ids=["real", "pith"])
def ort(request):
    return importlib.import_module(request.param)


def errors_of(ort):
    return ort.capi.onnxruntime_pybind11_state


def declared(g, *outputs):
    model = g.model()
    model.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in outputs)
    return model


@pytest.fixture
def arithmetic():
    g = Graph()
    x, y = g.input(X, ["N", 2], "x"), g.input(Y, ["N", 2], "y")
    g.nodes += [helper.make_node("Add", [x, y], ["sum"]), helper.make_node("Mul", [x, y], ["product"])]
    model = declared(g, ("sum", ["N", 2]), ("product", ["N", 2]))
    model.producer_name, model.domain, model.model_version, model.doc_string = "maker", "org.example", 7, "about"
    helper.set_model_props(model, {"rate": "16000"})
    return model.SerializeToString()


@pytest.fixture
def long_loop():
    body = Graph(prefix="b")
    _, go, a = body.input(np.int64(0)), body.input(np.bool_(True)), body.input((1,))
    g = Graph()
    y = g.Loop(
        g.input(np.int64(0), name="rounds"),
        None,
        g.input((1,), name="x"),
        body=body.graph(body.Identity(go), body.Neg(a)),
    )
    return g.model(y).SerializeToString()


def test_the_whole_signature_and_what_a_session_tells(ort, arithmetic):
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode, options.enable_cpu_mem_arena = ort.ExecutionMode.ORT_SEQUENTIAL, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    cpu = "CPUExecutionProvider"
    for session in (
        ort.InferenceSession(arithmetic, options, [cpu], [{}], disabled_optimizers=[]),
        ort.InferenceSession(path_or_bytes=arithmetic, sess_options=options, providers=[(cpu, {})]),
    ):
        assert [(port.name, port.type, port.shape) for port in session.get_outputs()] == [
            (name, "tensor(float)", ["N", 2]) for name in ("sum", "product")
        ]
        meta = session.get_modelmeta()
        told = meta.producer_name, meta.domain, meta.version, meta.description, meta.graph_name
        assert (*told, meta.custom_metadata_map) == ("maker", "org.example", 7, "about", "test", {"rate": "16000"})
        assert session.get_providers() == [cpu] == list(session.get_provider_options())
        assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert (ort.get_device(), ort.get_available_providers()[-1]) == ("CPU", cpu)


def test_another_provider_is_a_warning(ort, arithmetic):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(arithmetic, providers=["CUDAExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_lists_and_a_scalar_of_shape_one_are_taken(ort):
    g = Graph()
    y = g.Mul(g.input(X, name="x"), g.Cast(g.input(np.int64(0), name="s"), to=1))
    session = ort.InferenceSession(g.model(y).SerializeToString())
    for scalar in (np.array(3), np.array([3]), np.array([[3]]), [3]):
        assert session.run([], {"x": [[1, 2]], "s": scalar})[0].tolist() == [[3, 6]]


def test_shapes_are_reported_as_declared(ort):
    g = Graph()
    x, sizes = g.input((6,), name="x"), g.input(np.int64([2, 3]), ["rank"], "sizes")
    model = declared(g, (g.Reshape(x, sizes), ["rows", 3]), (g.Reshape(x, sizes), None))
    assert [port.shape for port in ort.InferenceSession(model.SerializeToString()).get_outputs()] == [["rows", 3], []]


def test_zipmap_gives_dicts(ort):
    g = Graph()
    model = g.model(g.ZipMap(g.input(X, ["N", 2], "x"), classlabels_int64s=[9, 4], domain="ai.onnx.ml"))
    session = ort.InferenceSession(model.SerializeToString())
    assert session.get_outputs()[0].type == "seq(map(int64,tensor(float)))"
    assert session.run(None, {"x": f32([[1, 2], [3, 4]])}) == [[{9: 1, 4: 2}, {9: 3, 4: 4}]]


def test_values_share_their_arrays(ort, arithmetic):
    array = X.copy()
    x = ort.OrtValue.ortvalue_from_numpy(array)
    assert (x.shape(), x.data_type(), x.element_type(), x.device_name()) == ([1, 2], "tensor(float)", 1, "cpu")
    assert (x.data_ptr(), x.is_tensor(), x.tensor_size_in_bytes()) == (array.ctypes.data, True, 8)
    y = ort.OrtValue.ortvalue_from_shape_and_type([1, 2], f32)
    y.update_inplace(Y)
    array[0, 0] = 5
    session = ort.InferenceSession(arithmetic)
    assert session.run(["sum"], {"x": x, "y": y})[0].tolist() == [[8, 6]]
    (product,) = session.run_with_ort_values(["product"], {"x": x, "y": y})
    del session
    assert product.numpy().tolist() == [[15, 8]]


def test_a_binding_uses_the_apps_buffers(ort, arithmetic):
    session = ort.InferenceSession(arithmetic)
    x, product = X.copy(), np.zeros((1, 2), f32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, f32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("y", Y)
    binding.bind_output("product", "cpu", 0, f32, product.shape, product.ctypes.data)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    assert product.tolist() == [[3, 8]]
    x[0, 1] = 10
    session.run_with_iobinding(binding, ort.RunOptions())
    assert [array.tolist() for array in binding.copy_outputs_to_cpu()] == [[[3, 40]], [[4, 14]]]

    state = ort.OrtValue.ortvalue_from_numpy(np.zeros((1, 2), f32))
    binding.bind_ortvalue_input("x", binding.get_outputs()[1])
    binding.clear_binding_outputs()
    binding.bind_ortvalue_output("sum", state)
    session.run_with_iobinding(binding)
    assert state.numpy().tolist() == [[7, 18]]
    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_numpy(np.zeros((1, 3), f32)))
    with pytest.raises(RuntimeError, match="sum"):
        session.run_with_iobinding(binding)


def test_threads_run_one_session(ort, arithmetic):
    session = ort.InferenceSession(arithmetic)
    feeds = [{"x": np.full((n * 97, 2), n, f32), "y": np.ones((n * 97, 2), f32)} for n in range(100)]
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda feed: session.run(["sum"], feed)[0], feeds))
    assert all(np.array_equal(total, feed["x"] + 1) for total, feed in zip(sums, feeds, strict=True))


def test_terminate_stops_the_runs_with_those_options(ort, long_loop):
    session, stoppable = ort.InferenceSession(long_loop), ort.RunOptions()
    stoppable.log_severity_level = 4

    def loop(rounds, options=None):
        return session.run(None, {"rounds": np.array(rounds), "x": f32([1])}, options)[0].tolist()

    with ThreadPoolExecutor(2) as pool:
        endless = [pool.submit(loop, 2**60, stoppable) for _ in range(2)]
        time.sleep(0.05)
        try:
            assert loop(3) == [-1]  # It does not wait for those.
        finally:
            stoppable.terminate = True
        assert all(isinstance(run.exception(), errors_of(ort).Fail) for run in endless)
    with pytest.raises(errors_of(ort).Fail, match="terminate flag"):
        loop(1, stoppable)
    assert loop(2) == [1]
    stoppable.terminate = False
    assert loop(1, stoppable) == [-1]


def test_a_run_in_the_background_calls_back(ort, arithmetic):
    options, heard, done = ort.SessionOptions(), [], threading.Event()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(arithmetic, options)

    def finish(results, data, message):
        heard.append((results[0].tolist(), data, message))
        done.set()

    session.run_async(["sum"], {"x": X, "y": Y}, finish, "mine")
    assert done.wait(30)
    assert heard == [([[4, 6]], "mine", "")]


def test_failures_have_onnx_runtimes_classes(ort, arithmetic, tmp_path):
    errors, session = errors_of(ort), ort.InferenceSession(arithmetic)
    for feed in ({"x": X, "y": Y, "z": Y}, {"x": X, "y": Y.astype(int)}, {"x": X, "y": Y.T}, {"x": X, "y": Y[0]}):
        with pytest.raises(errors.InvalidArgument):
            session.run(None, feed)
    with pytest.raises(ValueError, match="y"):
        session.run(None, {"x": X})
    with pytest.raises(errors.Fail):
        session.run(None, {"x": np.zeros((2, 2), f32), "y": np.zeros((3, 2), f32)})
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(b"This is no model.")
    for kind, build in (
        (errors.InvalidGraph, lambda g, x: g.Add(x)),
        (errors.Fail, lambda g, x: g.Odd(x, domain="my")),
    ):
        g = Graph()
        with pytest.raises(kind):
            ort.InferenceSession(g.model(build(g, g.input(X))).SerializeToString())


def test_the_optimized_model_can_be_opened(ort, arithmetic, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "optimized.onnx"), 4
    ort.InferenceSession(arithmetic, options)
    session = ort.InferenceSession(tmp_path / "optimized.onnx")
    (tmp_path / "optimized.onnx").write_bytes(b"")
    assert session.run(["sum"], {"x": X, "y": Y})[0].tolist() == [[4, 6]]


def test_the_threads_are_those_asked_for_or_the_cores(arithmetic):
    usable = os.sched_getaffinity(0)
    siblings = Path("/sys/devices/system/cpu").glob("cpu*/topology/thread_siblings_list")
    cores = min(len({path.read_text() for path in siblings}), len(usable))
    assert pith.InferenceSession(arithmetic).threads == 1
    assert pith.InferenceSession(arithmetic, 2).threads == min(2, len(usable))
    assert pith.InferenceSession(arithmetic, pith.SessionOptions(intra_op_num_threads=1)).threads == 1
    assert pith.InferenceSession(arithmetic, pith.SessionOptions()).threads == cores
    assert importlib.import_module("pith._standin.onnxruntime").InferenceSession(arithmetic).threads == cores


def test_closing_unmaps_the_model_and_keeps_the_results(arithmetic, tmp_path):
    path = pith.pack(arithmetic, tmp_path / "model.pith")
    with pith.InferenceSession(path) as session:
        (total,) = session.run(["sum"], {"x": X, "y": Y})
        assert str(path) in Path("/proc/self/maps").read_text()
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert total.tolist() == [[4, 6]]
    for use in (lambda: session.run(None, {"x": X, "y": Y}), session.get_inputs, session.reset):
        with pytest.raises(pith.Error, match="closed"):
            use()
    session.close()


APP = """
import importlib.metadata, importlib.util, multiprocessing, sys
import neighbour, onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def add(path):
    assert "pybind11_state.cpython" not in open("/proc/self/maps").read()
    return onnxruntime.InferenceSession(path).run(["sum"], {"x": [[1, 2]], "y": [[3, 4]]})[0].tolist()

if __name__ == "__main__":
    assert importlib.util.find_spec("onnxruntime")
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(add(sys.argv[1]), pool.apply(add, sys.argv[1:]))
"""


def test_a_program_and_its_children_run_unchanged(arithmetic, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "neighbour.py").touch()
    onnx.save(onnx.load_from_string(arithmetic), tmp_path / "model.onnx")
    variables = os.environ | {"PYTHONPATH": str(Path(pith.__file__).resolve().parents[1])}
    for words, folder in (([tmp_path / "app.py"], ROOT), (["-m", "app"], tmp_path)):
        command = sys.executable, "-m", "pith.as_onnxruntime", *words, tmp_path / "model.onnx"
        assert output_of(*command, cwd=folder, env=variables) == "[[4.0, 6.0]] [[4.0, 6.0]]\n"


def test_the_native_tests_pass_on_the_real_library(tmp_path):
    if not (program := ROOT / "build/default/onnxruntime/pith_onnxruntime_tests").exists():
        pytest.skip("the stand-in is built only with PITH_BUILD_ONNXRUNTIME")
    (real,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(real)
    variables = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert str(tmp_path) in output_of("ldd", program, env=variables)
    assert "Status: SUCCESS" in output_of(program, "--test-suite-exclude=stand-in", env=variables)
