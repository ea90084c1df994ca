"""Calibration takes every sample, and sees a picture as the deployed model will."""

import ctypes
import struct
import zlib
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tinsmith
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from tinsmith.quantization import calibration

RANDOM = np.random.default_rng(0)
RAMP = np.linspace(0, 1, 64).reshape(8, 8)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()


def opened(samples, cleanup, **shapes):
    inputs = {name: SimpleNamespace(shape=x, dtype=np.dtype("f4")) for name, x in shapes.items()}
    return calibration.open_data(samples, SimpleNamespace(inputs=inputs.items), cleanup)


def fed(samples, **shapes):
    """What the first input gets in each run."""
    with ExitStack() as cleanup:
        return [arrays[0] for _, arrays in opened(samples, cleanup, **shapes).feeds()]


def save_grey(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (2, 2), value).save(path)


def greys(samples, batch=1):
    return [np.rint(x[:, 0, 0, 0] * 255).tolist() for x in fed(samples, x=(batch, 1, 2, 2))]


def test_linked_folders_are_followed_once():
    for value, name in enumerate(["data/a.png", "store/dogs/b.png", "store/c.png", "beside/d.png"]):
        save_grey(name, value)
    links = {"data/dogs": "../store/dogs", "data/hounds": "dogs", "data/e.png": "../store/c.png"}
    links |= {"data/self": ".", "data/up": "..", "store/dogs/back": "../../data"}
    for name, target in links.items():
        Path(name).symlink_to(target)
    assert greys("data") == [[0], [1], [2]]


def test_a_broken_link_is_named():
    save_grey("data/a.png", 0)
    Path("data/dogs").symlink_to("../unmounted")
    with pytest.raises(tinsmith.Error, match=r"data/dogs: links to \.\./unmounted"):
        greys("data")


def test_files_that_are_left_out_are_named():
    save_grey("data/a.png", 0)
    for name in ("b.bin", "c.pt", ".DS_Store"):
        Path("data", name).touch()
    with ExitStack() as cleanup:
        description = opened("data", cleanup, x=(1, 1, 2, 2)).description
    assert description.endswith("without b.bin and 1 more files")


def test_each_page_is_a_sample_and_a_fixed_batch_is_filled():
    first, *others = (Image.new("L", (2, 2), value) for value in range(4))
    first.save("data/a.tif", save_all=True, append_images=others)
    save_grey("data/b.png", 4)
    assert greys("data", batch=3) == [[0, 1, 2], [3, 4, 3]]


@pytest.mark.parametrize(
    ("shape", "stack", "runs"),
    [
        *[((name, 3, 4), (5, 3, 4), [(1, 3, 4)] * 5) for name in ("batch", "B", "unk__12", "s0")],
        (("x_dim0", "x_dim1"), (5, 3), [(1, 3)] * 5),
        ((2, 3), (5, 3), [(2, 3)] * 3),
        ((2, 3), (4, 2, 3), [(2, 3)] * 4),
        (("B", 3), (2, 2, 3), [(1, 3)] * 4),
        (("n",), (2, 9), [(9,)] * 2),
        (("seq_len", 3), (5, 3), [(5, 3)]),
        (("seq_len", 3), (2, 5, 3), [(5, 3)] * 2),
        (("s", "batch", 3), (5, 2, 3), [(5, 2, 3)]),
        (("n", "n"), (5, 5), [(5, 5)]),
    ],
)
def test_a_stack_is_split_and_nothing_is_lost(shape, stack, runs):
    values = np.arange(np.prod(stack), dtype=np.float32)
    np.save("data/all.npy", values.reshape(stack))
    arrays = fed("data", x=shape)
    assert [x.shape for x in arrays] == runs
    assert_array_equal(np.unique(arrays), values)


def test_inputs_whose_batches_have_different_names_are_split_together():
    sample = {"tokens": np.zeros((4, 3), "f4"), "lengths": np.zeros(4, "f4")}
    assert len(fed(sample, tokens=("tokens_dim0", 3), lengths=("lengths_dim0",))) == 4


def test_a_generator_can_be_read_by_several_iterators_at_once():
    with ExitStack() as cleanup:
        data = opened((np.float32([i]) for i in range(4)), cleanup, x=(1,))
        next(data.feeds())
        pairs = zip(data.feeds(), data.feeds(), strict=True)
        assert [(a[1][0].item(), b[1][0].item()) for a, b in pairs] == [(i, i) for i in range(4)]


def deployed(pixels, channels, height, width):
    """What tin_tensor_set_pixels makes of RGB pixels, which may be a crop."""
    library = next(Path(tinsmith._core.__file__).parents[2].glob("lib/libtinrt.so"), None)
    if library is None:
        pytest.skip("the package is not in a build folder that has the runtime's library")
    runtime, tensor = ctypes.CDLL(library), ctypes.c_void_p()
    shape = struct.pack("3q", channels, height, width)
    assert runtime.tin_tensor_create(None, 1, ctypes.c_size_t(3), shape, ctypes.byref(tensor)) == 0
    picture = struct.pack("Pi3N", pixels.ctypes.data, 0, *pixels.shape[1::-1], pixels.strides[0])
    conversion = struct.pack("i?8f", 2 if channels == 1 else 0, False, *[0] * 8)
    assert runtime.tin_tensor_set_pixels(tensor, picture, conversion) == 0
    runtime.tin_tensor_data.restype = ctypes.POINTER(ctypes.c_float)
    result = np.ctypeslib.as_array(
        runtime.tin_tensor_data(tensor), (channels, height, width)
    ).copy()
    runtime.tin_tensor_destroy(tensor)
    return result


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("photo", "size", "crop"),
    [
        ((700, 700), (22, 22), np.s_[:, :]),
        ((5, 10), (12, 24), np.s_[:, :]),
        ((2, 1400), (1, 700), np.s_[:, :]),
        ((600, 600), (1, 1), np.s_[:, :]),
        ((37, 50), (16, 16), np.s_[:, 6:43]),
    ],
)
def test_a_picture_is_resized_as_in_deployment(photo, size, crop, channels):
    pixels = RANDOM.integers(0, 256, (*photo, 3), np.uint8)
    pixels = pixels[..., :1].repeat(3, 2) if channels == 1 else pixels
    Image.fromarray(pixels).save("data/a.bmp")
    [[calibrated]] = fed(tinsmith.Pictures("data", white=255), x=(1, channels, *size))
    assert_allclose(calibrated, deployed(pixels[crop], channels, *size), atol=2e-3)


def save_colour_png(path, values):
    """Pillow cannot write 16 bits a colour."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    rows = b"".join(b"\0" + np.repeat(row, 3).astype(">u2").tobytes() for row in values)
    chunks = [(b"IHDR", struct.pack(">2I5B", 8, 8, 16, 2, 0, 0, 0)), (b"IDAT", zlib.compress(rows))]
    Path(path).write_bytes(
        b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*x) for x in [*chunks, (b"IEND", b"")])
    )


def save_tiff(path, values, photometric=1):
    """Pillow cannot write each of these types."""
    kind = {"u": 1, "i": 2, "f": 3}[values.dtype.kind]
    tags = {256: 8, 257: 8, 258: 8 * values.itemsize, 259: 1, 262: photometric, 273: 8}
    tags |= {278: 8, 279: values.nbytes, 339: kind}
    entries = b"".join(struct.pack("<2H2I", tag, 4, 1, value) for tag, value in tags.items())
    header = struct.pack("<2sHI", b"II", 42, 8 + values.nbytes)
    Path(path).write_bytes(
        header + values.tobytes() + struct.pack("<H", len(tags)) + entries + bytes(4)
    )


def save_deep(kind, white):
    values = RAMP * white
    if kind == "png":
        Image.fromarray(np.rint(values).astype(np.uint16)).save("data/a.png")
    elif kind == "colour":
        save_colour_png("data/a.png", np.rint(values))
    elif kind == "pgm":
        Path("data/a.pgm").write_bytes(
            b"P5 8 8 %d\n" % white + np.rint(values).astype(">u2").tobytes()
        )
    elif kind == "inverted":
        save_tiff("data/a.tif", np.rint(white - values).astype(np.uint16), photometric=0)
    else:
        save_tiff("data/a.tif", (values if kind == "f4" else np.rint(values)).astype(kind))


def ramp_as_read(**options):
    return fed(tinsmith.Pictures("data", **options), x=(1, 1, 8, 8))[0][0, 0]


@pytest.mark.parametrize(
    ("kind", "white"),
    [
        *[(kind, 2**16 - 1) for kind in ("png", "colour", "u2", "inverted")],
        *[("pgm", 4095), ("i2", 2**15 - 1), ("u4", 2**32 - 1), ("i4", 2**31 - 1), ("f4", 1)],
    ],
)
def test_a_deep_picture_runs_from_black_to_white(kind, white):
    save_deep(kind, white)
    assert_allclose(ramp_as_read(), RAMP, atol=1 / 255)


@pytest.mark.parametrize(
    ("kind", "white"),
    [("png", 1023), ("png", 4095), ("png", 16383), ("i4", 255), ("u4", 65535), ("f4", 255)],
)
def test_a_picture_that_does_not_fill_its_type_needs_its_full_scale(kind, white):
    save_deep(kind, white)
    with pytest.raises(tinsmith.Error, match=rf"data/a\.\w+: .* 0 to {white}, .* --full-scale"):
        ramp_as_read()
    assert_allclose(ramp_as_read(full_scale=white), RAMP, atol=1 / 255)


@pytest.mark.parametrize("options", [{}, {"full_scale": 4095}])
def test_twelve_bits_a_colour_are_refused(options):
    save_deep("colour", 4095)
    with pytest.raises(tinsmith.Error, match=r"data/a\.png: .* as \.npy files"):
        ramp_as_read(**options)


def test_a_dark_picture_among_bright_ones_is_dark():
    save_deep("png", 4095)
    Image.fromarray(np.full((8, 8), 60000, np.uint16)).save("data/b.png")
    assert_allclose(ramp_as_read(), RAMP / 16, atol=1e-4)


def test_a_nan_in_a_picture_is_named():
    save_deep("f4", np.nan)
    with pytest.raises(tinsmith.Error, match=r"data/a\.tif: .*NaN"):
        ramp_as_read()
