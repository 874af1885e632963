"""Files and options as people have them. Each gives the clean one's result, or a message that names the cause."""

import io
import struct
import warnings
import zlib

import numpy as np
import pytest
from models import DIGITS, Graph, command
from PIL import Image, ImageOps
from test_compare import verify
from test_packing import with_external_weights

import pith


def echoed(folder, file, dtype, shape, *flags, status=0):
    g = Graph()
    model = g.save(folder / "echo.onnx", g.Identity(g.input(np.zeros(1, dtype), shape, "x")))
    result = command("run", model, "-i", file, "-o", folder, *flags, status=status)
    return result.stderr if status else np.load(folder / "t0_0.npy")


def exif(orientation, order="<", kind="H"):
    """With another tag first."""
    entries = struct.pack(f"{order}HHI4s", 0x10F, 2, 4, b"abc\0")
    entries += struct.pack(f"{order}HHI", 0x112, {"H": 3, "I": 4, "h": 8, "i": 9}[kind], 1)
    entries += struct.pack(order + kind, orientation).ljust(4, b"\0")
    return (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, 2) + entries + bytes(4)


def picture(form):
    stream = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)).save(stream, form, subsampling=0)
    return stream.getvalue()


def png(kind, data, at=33):
    chunk = struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
    return picture("png")[:at] + chunk + picture("png")[at:]


def jpeg(*segments):
    inserted = b"".join(b"\xff\xe1" + struct.pack(">H", len(data) + 2) + data for data in segments)
    return picture("jpeg")[:20] + inserted + picture("jpeg")[20:]


XMP = b"http://ns.adobe.com/xap/1.0/\0"
PROFILE = f"\nexif\n      44\n457869660000\n{exif(6).hex()}\n".encode()
TURNED = {
    **{f"png {n}": png(b"eXIf", exif(n)) for n in range(2, 9)},
    "png, after the pixels": png(b"eXIf", exif(6, ">"), -12),
    "png, with JPEG's prefix": png(b"eXIf", b"Exif\0\0" + exif(8)),
    "png, as text": png(b"tEXt", b"Raw profile type exif\0" + PROFILE),
    "png, as deflated text": png(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(PROFILE)),
    "png, in XMP": png(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<tiff:Orientation>6</tiff:Orientation>"),
    **{f"jpeg {order}{kind}": jpeg(b"Exif\0\0" + exif(6, order, kind)) for order in "<>" for kind in "HIhi"},
    "jpeg, in XMP": jpeg(XMP + b'<rdf:Description tiff:Orientation="8"/>'),
    "jpeg, EXIF before XMP": jpeg(XMP + b'<rdf:Description tiff:Orientation="8"/>', b"Exif\0\0" + exif(3)),
}


@pytest.mark.parametrize("name", TURNED)
def test_pictures_are_turned_as_pillow_turns_them(tmp_path, name):
    (tmp_path / "p").write_bytes(TURNED[name])
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "p")))
    assert not np.array_equal(expected, Image.open(tmp_path / "p"))
    np.testing.assert_allclose(echoed(tmp_path, tmp_path / "p", np.uint8, ["h", "w", 3]), expected, atol=3)


@pytest.mark.parametrize("data", [b"", b"II", exif(6)[:20], exif(0), exif(9), b"II*\0" + b"\xff" * 40])
def test_damaged_exif_leaves_a_picture_as_it_is(tmp_path, data):
    (tmp_path / "p").write_bytes(png(b"eXIf", data))
    expected = Image.open(io.BytesIO(picture("png")))
    assert np.array_equal(echoed(tmp_path, tmp_path / "p", np.uint8, ["h", "w", 3]), expected)


EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (EVERY_HALF, np.float32),
        (EVERY_HALF.astype(np.float32), np.float16),
        (np.uint8([0, 255]), np.float32),
        (np.array([-(2**24), 2**30], ">i4"), np.float32),
        (np.int32([-(2**31), 5]), np.int64),
        (np.int64([-(2**31), 2**31 - 1]), np.int32),
        (np.uint64([2**60 + 1]), np.int64),
        (np.float64([0, 255]), np.uint8),
        (np.float32([0.1]), np.float64),
        (np.int64([0, 1]), np.bool_),
        (np.array([True, False]), np.float32),
        (np.zeros(0, np.int8), np.float32),
    ],
)
def test_an_array_that_converts_exactly_is_taken(tmp_path, values, wanted):
    np.save(tmp_path / "x.npy", values)
    result = echoed(tmp_path, tmp_path / "x.npy", wanted, ["n"])
    np.testing.assert_array_equal(result, values.astype(wanted), strict=True)


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (np.int32([1, 2**24 + 1]), np.float32),
        (np.int64([1, 2**53 + 1]), np.float64),
        (np.int64([1, 2**63 - 1]), np.float32),
        (np.int64([1, 2**31]), np.int32),
        (np.int64([1, -1]), np.uint64),
        (np.int8([1, -1]), np.uint8),
        (np.float32([1, 0.5]), np.int64),
        (np.float32([1, np.nan]), np.int32),
        (np.float32([1, 0.1]), np.float16),
        (np.float32([1, 65536]), np.float16),
        (np.uint8([1, 2]), np.bool_),
    ],
)
def test_one_that_does_not_is_refused_at_the_element(tmp_path, values, wanted):
    np.save(tmp_path / "x.npy", values)
    message = echoed(tmp_path, tmp_path / "x.npy", wanted, ["n"], status=1)
    for part in ("x.npy", f"it is {values.dtype}, but the model takes {np.dtype(wanted)}", "at [1]"):
        assert part in message


def test_the_comparison_with_onnx_runtime_converts_alike(tmp_path):
    for value, status in ((2**24, 0), (2**24 + 1, 1)):
        np.save(tmp_path / "x.npy", np.full((1, 1, 32, 32), value, np.int32))
        result = verify(DIGITS / "digits.onnx", "-i", tmp_path / "x.npy")
        assert (result.returncode, "cannot hold the 16777217" in result.stderr) == (status, status == 1)


def warnings_of(model, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pith.InferenceSession(model, **options)
    return "\n".join(str(warning.message) for warning in caught)


def test_labels_that_are_not_utf8_are_pointed_out(tmp_path):
    model, path = DIGITS / "digits.onnx", tmp_path / "labels.txt"
    labels = ["one", "two", "café", *"defghij"]
    path.write_text("\r\n".join(labels), "utf-8-sig")
    assert warnings_of(model, labels=path) == ""
    assert pith.InferenceSession(model, labels=path).get_modelmeta().labels == labels
    path.write_text("\n".join(labels), "cp1252")
    assert "line 3 is not UTF-8" in warnings_of(model, labels=path)
    assert "line 3 is not UTF-8" in command("run", model, "--labels", path, "-i", DIGITS / "digit.png").stderr
    path.write_text("\n".join(labels), "utf-16")
    with pytest.raises(pith.Error, match="save it as UTF-8"):
        pith.InferenceSession(model, labels=path)


@pytest.mark.parametrize(
    ("shapes", "fits"),
    [
        ([["N", 5]], True),
        ([[1, 5, "h", "w"]], True),
        ([[1, 8, 8, 5]], True),
        ([[1, 64], [1, 5]], True),
        ([["N", "classes"]], True),
        ([[1, 9, 8400]], True),  # Detectors.
        ([[1, 100], [1, 100, 4]], True),
        ([["N", 6]], False),
        ([[4]], False),
        ([[5, 6]], False),
        ([[1, 6, 1, 1]], False),
        ([[1, 6, "h", "w"]], False),
    ],
)
def test_labels_are_counted_against_the_classes(tmp_path, shapes, fits):
    (tmp_path / "labels.txt").write_text("a\nb\nc\nd\ne\n\n")
    g = Graph()
    model = g.model(*(g.Relu(g.input((1,), shape)) for shape in shapes))
    assert ("has 5 labels, but no output" in warnings_of(model, labels=tmp_path / "labels.txt")) != fits


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}, ""),
        ({"scale": 1, "mean": (123.7, 116.3, 103.5), "std": 58}, ""),
        ({"scale": "1/127.5", "mean": 1}, ""),
        ({"scale": 1, "std": 255}, ""),
        ({"mean": (104, 117, 123)}, "--mean has 123, but after --scale, pixels run from 0 to 1"),
        ({"scale": 0.017, "mean": 123}, "--mean has 123"),
        ({"std": 255}, "--std has 255"),
        ({"scale": 1, "mean": 0.5}, "--mean has 0.5, but after --scale, pixels run from 0 to 255"),
        ({"scale": 1, "std": 0.25}, "--std has 0.25"),
        ({"scale": 255}, "give --scale 1/255"),
    ],
)
def test_picture_settings_that_mix_two_ranges_are_pointed_out(options, warning):
    found = warnings_of(DIGITS / "digits.onnx", **options)
    assert warning in found if warning else not found


def test_a_mean_for_raw_pixels_is_pointed_out():
    g = Graph()
    assert "no effect" in warnings_of(g.model(g.Identity(g.input(np.zeros((1, 3, 4, 4), np.uint8)))), mean=0.5)


@pytest.mark.parametrize("location", ["w:0", "dense/kernel:0", "aux.weight", "con"])
def test_external_data_may_have_names_that_windows_forbids(tmp_path, location):
    path = with_external_weights(tmp_path, location)
    (tmp_path / location).parent.mkdir(exist_ok=True)
    np.float32([3, 4]).tofile(tmp_path / location)
    assert pith.InferenceSession(path).run(None, {"tx0": [1, 1]})[0].tolist() == [4, 5]
