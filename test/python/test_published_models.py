"""Files as their makers published them, beside ONNX Runtime. Needs `--all`."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tinsmith

from bench import cache
from bench.errors import BenchError
from bench.models import Model, Published


@pytest.fixture
def download(request):
    if not request.config.getoption("all"):
        pytest.skip("it downloads a model, so it needs --all")

    def path_of(name, repository, filename):
        try:
            return cache.model_path(Model(name, Published(repository, filename)))
        except BenchError as error:
            pytest.skip(f"it needs the Hub: {error}")

    return path_of


def test_kokoro_in_int8_speaks(download):
    """A change in an input's last bits moves its sound by half, so only its first LSTM is exact."""
    path = download(
        "kokoro-int8", "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"
    )
    model = onnx.load(path)
    model.graph.output.add(name="/encoder/text_encoder/lstm/LSTM_output_0")
    feeds = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
        "style": np.zeros((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    }
    (sound, text), (their_sound, their_text) = (
        engine.InferenceSession(model.SerializeToString()).run(None, feeds)
        for engine in (tinsmith, onnxruntime)
    )
    assert np.linalg.norm(text - their_text) < 0.01 * np.linalg.norm(their_text)
    assert sound.size == pytest.approx(their_sound.size, rel=0.1)
    assert 0.5 < sound.std() / their_sound.std() < 2
