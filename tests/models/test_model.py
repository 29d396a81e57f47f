import json
import shutil

import huggingface_hub
import pytest

import napari_slide2pixel as s2p


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


@pytest.fixture
def _no_network(monkeypatch):
    def refuse(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", refuse)


@pytest.mark.parametrize("name", ["model.json", "head.safetensors"])
@pytest.mark.parametrize("kept_bytes", [None, 0, 300])
def test_a_damaged_model_is_refused(folder, name, kept_bytes):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if kept_bytes is not None:
        (folder / name).write_bytes(content[:kept_bytes])
    with pytest.raises(s2p.Slide2PixelError, match=name):
        s2p.load_model(folder)


def test_a_model_of_a_later_release_asks_for_an_upgrade(folder):
    card = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(card | {"format_version": 99}))
    with pytest.raises(s2p.Slide2PixelError, match="Upgrade"):
        s2p.load_model(folder)


@pytest.mark.usefixtures("_no_network")
def test_with_no_network_the_advice_works(folder, model):
    with pytest.raises(s2p.Slide2PixelError, match=r"save it as .*encoder\.safetensors"):
        s2p.load_model(folder)
    shutil.copy(model.encoder.weights.path, folder / "encoder.safetensors")
    assert s2p.load_model(folder).card == model.card


def test_other_encoder_weights_are_refused(folder):
    shutil.copy(folder / "head.safetensors", folder / "encoder.safetensors")
    with pytest.raises(s2p.Slide2PixelError, match="does not hold the encoder weights"):
        s2p.load_model(folder)
