"""Calibration data as users have it, and the commands that take it."""

import html.parser
import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import tinsmith
from kernel_models import in_onnxruntime
from numpy.testing import assert_allclose
from PIL import Image
from quantization_models import Network, distance, quantized
from test_commands import succeed, tinsmith_command

ODD_NAME = '<script>"a" & [bold]b</script>'
X = np.random.default_rng(0).standard_normal((6, 3, 8, 8), np.float32)


def pointwise(shape=(1, 3, 8, 8), channels_last=False):
    g = Network(0)
    x = g.input(np.zeros(shape, np.float32))
    x = g.op("Transpose", x, perm=[0, 3, 1, 2]) if channels_last else x
    x = g.op("Relu", g.conv(ODD_NAME, x, shape[3 if channels_last else 1], 8))
    return g.model(g.conv("second", x, 8, 4))


def seen_by_the_model(samples, model=None):
    """How many samples there were, and the mean of each channel of the input."""
    _, found = quantized(model or pointwise(), samples, equalize=False)
    return found.samples, json.loads(found.ranges)["means"][ODD_NAME]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()


def save_arrays():
    np.save("data/a.npy", X[:1])
    np.save("data/b.npy", np.asfortranarray(X[1].astype(">f8")))
    np.savez_compressed("data/c.npz", x0=X[2:4], label=[1, 2])
    Path("data/more").mkdir()
    np.savez("data/more/d.npz", X[4:, None])
    Path("data/a.npy").rename("data/A.NPY")
    for stray in (".DS_Store", "._b.npy", "notes.txt", "Thumbs.db"):
        Path("data", stray).write_text("stray")
    return "data"


@pytest.mark.parametrize(
    "make",
    [save_arrays, lambda: ({"x0": x[None]} for x in X), lambda: X, lambda: {"x0": X}],
    ids=["folder", "generator", "array", "mapping"],
)
def test_arrays_come_in_many_forms(make):
    count, means = seen_by_the_model(make())
    assert count == 6
    assert_allclose(means, X.mean((0, 2, 3)), atol=1e-6)


def test_a_generators_samples_are_not_kept_in_memory():
    def peak(count):
        tracemalloc.start()
        samples = (np.ones((1, 3, 128, 128), np.float32) for _ in range(count))
        assert seen_by_the_model(samples, pointwise((1, 3, 128, 128)))[0] == count
        bytes_at_most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return bytes_at_most

    assert peak(100) < 2 * peak(5)


def test_pictures_of_every_kind_give_their_colour():
    grey = Image.new("L", (20, 9), 51)
    grey.save("data/grey.JPG", "JPEG")
    grey.convert("P").save("data/palette.gif")
    grey.convert("LA").save("data/grey-alpha.png")
    grey.convert("RGBA").save("data/alpha.PNG", "PNG")
    grey.convert("CMYK").save("data/print.tiff")
    Image.fromarray(np.full((3, 3), 51 * 257, np.uint16)).save("data/deep.png")
    Path("data/.DS_Store").write_text("stray")
    count, means = seen_by_the_model("data")
    assert count == 6
    assert_allclose(means, 0.2, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "model", "expected"),
    [
        (dict(mean=(0.1, 0.2, 0.3), std=0.5), pointwise(), [1.8, 0, -0.6]),
        (dict(channel_order="bgr", white=255, mean=(1, 2, 3)), pointwise(), [-1, 49, 252]),
        (dict(), pointwise((1, 8, 6, 3), channels_last=True), [1, 0.2, 0]),
        (dict(white=255), pointwise((1, 1, 8, 8)), [106]),
    ],
)
def test_picture_options(options, model, expected):
    # Only the centre has the colour.
    picture = Image.new("RGB", (160, 100))
    picture.paste((255, 51, 0), (40, 10, 120, 90))
    picture.save("data/a.png")
    _, means = seen_by_the_model(tinsmith.Pictures("data", resize=16, **options), model)
    assert_allclose(means, expected, atol=1e-5)


def test_a_picture_is_turned_as_its_camera_says():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.uint8([[0, 255]])).save("data/a.png", exif=exif)
    reader = tinsmith.Pictures("data").reader((1, 2, 1), np.dtype(np.float32))
    assert reader.read(Path("data/a.png")).tolist() == [[[0], [1]]]


def with_value(value):
    x = X[:1].copy()
    x[0, 1, 2, 3] = value
    return x


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", b"", "data: there are no .npy or .npz files, or pictures"),
        ("z.npy", X[:1, :, :5], r"data/z.npy: the input 'x0' has the shape \[1, 3, 5, 8\], but"),
        ("z.npy", X[0].T, r"data/z.npy: the input 'x0' has the shape \[8, 8, 3\], but"),
        ("z.npy", with_value(np.nan), "data/z.npy: the input 'x0' holds NaN"),
        ("z.npy", with_value(np.inf), "data/z.npy: the input of the layer .* is infinite or NaN"),
        ("z.npy", X[:1].astype(np.uint8), "data/z.npy: the input 'x0' holds uint8"),
        ("z.npy", np.array([{}]), "data/z.npy: cannot read it as arrays"),
        ("z.npy", b"", "data/z.npy: cannot read it as arrays"),
        ("z.npz", b"PK\3\4 cut off", "data/z.npz: cannot read it as arrays"),
        ("z.npz", dict(image=X), r"data/z.npz: lacks 'x0', as it has \['image'\]"),
        ("z.jpg", b"<html>", "data/z.jpg: cannot read the picture"),
    ],
)
def test_bad_data_is_named(name, content, message):
    path = Path("data", name)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif isinstance(content, dict):
        np.savez(path, **content)
    else:
        np.save(path, content)
    with pytest.raises(tinsmith.Error, match=message):
        seen_by_the_model("data")


def test_an_archive_of_other_files_is_named():
    with zipfile.ZipFile("data/z.npz", "w") as archive:
        archive.writestr("x0", "text")
    with pytest.raises(tinsmith.Error, match=r"data/z\.npz"):
        seen_by_the_model("data")


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "there are no samples"),
        (iter([X[0], with_value(np.nan)]), "sample 1: the input 'x0' holds NaN"),
        ("absent", "absent: there is no such folder"),
        (3, "samples are a folder or an iterable"),
    ],
)
def test_bad_iterables_are_refused(samples, message):
    with pytest.raises(tinsmith.Error, match=message):
        seen_by_the_model(samples)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_commands_quantize_and_say_what_they_did():
    model = pointwise()
    onnx.save(model, "m.onnx")
    save_arrays()
    line = "quantize m.onnx --calibration data -o q.onnx --report r.html --save-ranges r.json"
    result = tinsmith_command(line + " --exclude sec*")
    assert result.returncode == 0
    assert "Calibrating" in result.stderr
    for fact in ("int8-static", "6 arrays in data", "1 static, 1 float", "second (excluded)"):
        assert fact in result.stdout
    feeds = {"x0": X[:1]}
    [expected] = in_onnxruntime(onnx.load("q.onnx"), feeds)
    assert 0 < distance(expected, in_onnxruntime(model, feeds)[0]) < 0.02

    page = Page(Path("r.html").read_text())
    assert ODD_NAME in page.texts
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))

    line = "compile m.onnx --quantize int8 --ranges r.json --exclude second"
    assert tinsmith_command(line).returncode == 0
    assert "int8_" in succeed("inspect m.tin")
    assert distance(tinsmith.Session("m.tin").run(None, feeds)[0], expected) < 1e-3


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("compile m.onnx --calibration data", 2, "it needs --quantize"),
        ("quantize m.onnx -o q.onnx --calibration data --report m.onnx", 2, "also an input"),
        ("quantize m.onnx -o q.onnx --calibration data --report q.onnx", 2, "a file of its own"),
        ("quantize m.onnx -o q.onnx --calibration data --mean 1;2", 2, "between commas"),
        ("quantize m.onnx -o q.onnx --calibration data --mean 123,116,103", 1, "--white 255"),
        ("quantize m.onnx -o q.onnx --calibration data --size 9", 1, "a.png: the input 'x0' has"),
    ],
)
def test_a_refused_command_writes_nothing(line, status, message):
    onnx.save(pointwise(), "m.onnx")
    Image.new("RGB", (8, 8)).save("data/a.png")
    result = tinsmith_command(line)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr and "Traceback" not in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["data", "m.onnx"]
