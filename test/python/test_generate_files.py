"""How `Generator` finds, downloads, exports and caches a model. No test reaches a network."""

import fnmatch
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import language_models as models
import onnx
import pytest
import tinsmith
from tinsmith.generation import recipe, sources
from tinsmith.generation.progress import Progress

QUIET = Progress(False)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TINSMITH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(sources.sysconfig, "get_path", lambda name: str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache" / "models"


def save_with_data_file(model, path):
    path.with_name("weights.bin").unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")


def first_tokens(folder):
    generator = tinsmith.Generator(folder, progress=True)
    return list(generator.tokens([1, 2], max_tokens=6, ignore_eos=True))


def test_a_model_is_compiled_once_for_its_content(cache, tmp_path, capfd, monkeypatch):
    folder = models.save_tokenizer(tmp_path / "model")
    save_with_data_file(models.plain(), folder / "model.onnx")
    shutil.copytree(folder, "copy")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(first_tokens, [folder, "copy"])) == [models.greedy([1, 2], 6)] * 2
    assert capfd.readouterr().err.count("Compiling") == 1
    with monkeypatch.context() as patch:
        patch.setattr(recipe.subprocess, "run", None)
        assert first_tokens(folder) == models.greedy([1, 2], 6)

    [path] = cache.glob("*.tin")
    path.write_bytes(path.read_bytes()[:-1000] + bytes(1000))
    assert first_tokens(folder) == models.greedy([1, 2], 6)
    assert "is damaged" in capfd.readouterr().err

    for record in cache.glob("*.json"):
        if "copy" in json.loads(record.read_text())["recipe"]["model"]:
            record.write_text("{")
    save_with_data_file(models.plain(seed=1), tmp_path / "other.onnx")
    (folder / "weights.bin").write_bytes((tmp_path / "weights.bin").read_bytes())
    assert first_tokens(folder) == models.greedy([1, 2], 6, models.plain(seed=1))
    assert not path.exists() and len(list(cache.glob("*.tin"))) == 1


def test_generators_and_sessions_share_the_caches_bound(cache, tmp_path, monkeypatch):
    folder = models.save_tokenizer(tmp_path / "model")
    onnx.save(models.without_cache(), folder / "model.onnx")
    tinsmith.InferenceSession(folder / "model.onnx")
    [of_the_session] = cache.glob("*.tin")
    monkeypatch.setenv("TINSMITH_CACHE_SIZE", "1K")
    generator = tinsmith.Generator(folder)
    assert list(cache.glob("*.tin")) == [generator.path] != [of_the_session]


def test_a_failed_compilation_leaves_no_model(cache, tmp_path):
    models.save_tokenizer(tmp_path / "model")
    (tmp_path / "model" / "model.onnx").write_text("some notes")
    with pytest.raises(tinsmith.Error, match=r"model\.onnx"):
        tinsmith.Generator("model")
    assert list(cache.iterdir()) == []


@pytest.mark.parametrize(
    ("names", "file", "decoder", "encoder"),
    [
        ("onnx/model_q4.onnx onnx/model.onnx", None, "onnx/model.onnx", None),
        ("onnx/model_q4.onnx onnx/model.onnx", "model_q4.onnx", "onnx/model_q4.onnx", None),
        ("cpu/int4/phi.onnx", None, "cpu/int4/phi.onnx", None),
        (
            "decoder_model.onnx decoder_with_past_model.onnx encoder_model.onnx",
            None,
            "decoder_model.onnx",
            "encoder_model.onnx",
        ),
        ("chat.tin", None, "chat.tin", None),
        (
            "decoder_model_merged_q4.onnx encoder_model.onnx encoder_model_q4.onnx",
            None,
            "decoder_model_merged_q4.onnx",
            "encoder_model_q4.onnx",
        ),
    ],
)
def test_the_model_is_found_in_a_folder(names, file, decoder, encoder, tmp_path):
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = sources.find_model(".", file, None, QUIET)
    assert found == sources.ModelFiles(tmp_path, tmp_path / decoder, encoder and tmp_path / encoder)


def test_a_folder_without_one_clear_model_is_refused(tmp_path):
    with pytest.raises(tinsmith.Error, match="no ONNX model, and no safetensors"):
        tinsmith.Generator(".")
    for name in ("a.onnx", "b.onnx"):
        (tmp_path / name).touch()
    with pytest.raises(tinsmith.Error, match=r"with --file: a\.onnx, b\.onnx"):
        tinsmith.Generator(".")
    with pytest.raises(tinsmith.Error, match=r"there is no file c\.onnx; it has a\.onnx"):
        tinsmith.Generator(".", file="c.onnx")


class Hub:
    """Serves one repository from a folder."""

    def __init__(self, folder):
        self.remote, self.snapshot = models.save_tokenizer(folder / "remote"), folder / "snapshot"
        self.requests = 0

    def list_repo_files(self, name, revision):
        return [str(x.relative_to(self.remote)) for x in self.remote.rglob("*") if x.is_file()]

    def snapshot_download(self, name, revision, allow_patterns):
        self.requests += 1
        if name != "maker/tiny":
            raise OSError("404 Client Error\nand much more")
        for file in self.list_repo_files(name, revision):
            if any(fnmatch.fnmatch(file, pattern) for pattern in allow_patterns):
                (self.snapshot / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.remote / file, self.snapshot / file)
        return str(self.snapshot)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    mock = Hub(tmp_path)
    for name in ("list_repo_files", "snapshot_download"):
        monkeypatch.setattr(huggingface_hub, name, getattr(mock, name))
    return mock


def test_only_the_chosen_model_is_downloaded_and_only_once(hub):
    (hub.remote / "onnx").mkdir()
    save_with_data_file(models.plain(), hub.remote / "onnx" / "model.onnx")
    for name in ("model.safetensors", "onnx/model_fp16.onnx"):
        (hub.remote / name).touch()
    found = sources.find_model("maker/tiny", None, None, QUIET)
    assert found == sources.ModelFiles(hub.snapshot, hub.snapshot / "onnx" / "model.onnx", None)
    large = {x.name for x in hub.snapshot.rglob("*.*") if x.suffix != ".json"}
    assert large == {"model.onnx", "weights.bin"}

    hub.requests = 0
    assert sources.find_model("maker/tiny", None, None, QUIET) == found and not hub.requests
    assert sources.find_model("maker/tiny", None, "main", QUIET) == found and hub.requests
    with pytest.raises(tinsmith.Error, match=r"cannot be downloaded: 404 Client Error$"):
        tinsmith.Generator("maker/absent")


def test_without_optimum_the_command_is_printed_before_any_weight_is_downloaded(hub):
    (hub.remote / "model.safetensors").touch()
    command = (
        "optimum-cli export onnx --task text-generation-with-past --model maker/tiny tiny-onnx"
    )
    with pytest.raises(tinsmith.Error, match=command):
        tinsmith.Generator("maker/tiny")
    assert not (hub.snapshot / "model.safetensors").exists()


OPTIMUM = """
import pathlib, sys
source, output = map(pathlib.Path, sys.argv[-2:])
output.mkdir()
(output / "model.onnx").write_text((source / "model.safetensors").read_text() or sys.exit("empty"))
open("calls", "a").write(" ".join(sys.argv[1:-2]))
"""


def test_safetensors_are_exported_once_by_optimum(hub, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "optimum-cli").write_text(f"#!{sys.executable}{OPTIMUM}")
    (tmp_path / "bin" / "optimum-cli").chmod(0o755)
    (hub.remote / "model.safetensors").write_text("weights")
    for _ in range(2):
        assert sources.find_model("maker/tiny", None, None, QUIET).decoder.read_text() == "weights"
    assert (
        tmp_path / "calls"
    ).read_text() == "export onnx --task text-generation-with-past --model"
    (hub.remote / "model.safetensors").write_text("")
    with pytest.raises(tinsmith.Error, match="optimum could not export it: empty"):
        tinsmith.Generator(hub.remote)
    assert len(list(tmp_path.glob("cache/exports/*/model.onnx"))) == 1


def test_a_missing_library_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(tinsmith.Error, match="needs the package tokenizers; run: pip install"):
        tinsmith.Generator(".")
