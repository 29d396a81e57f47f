"""Which of a classifier's classes is the lesion, and what is refused before a download."""

import json

import huggingface_hub
import pytest
import timm

import napari_slide2pixel as s2p
from napari_slide2pixel.models import sources
from napari_slide2pixel.models.model import shared_model
from napari_slide2pixel.models.sources import read_card
from tests import making

PROSTATE = ["grade3", "grade4+5", "benign"]


def with_classes(folder, names, **changes):
    """Write a zoo model's config, beside weights that only serve for reading its card."""
    config = making.ZOO_CONFIG | {"class_names": names, "num_classes": len(names)} | changes
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors").touch()
    return folder


@pytest.mark.parametrize(
    "names",
    [
        PROSTATE,
        ["Other", "Stroma", "Tumor"],
        ["Tumor", "Benign"],
        ["Tumor", "Other"],
        ["tumor", "notumor"],
        ["TILs", "no-tils"],
        ["mets", "nomets"],
        ["til-positive", "til-negative"],
        ["Normal"],
    ],
    ids=", ".join,
)
def test_the_user_chooses_where_the_lesion_is_not_plain(tmp_path, names):
    with pytest.raises(s2p.Slide2PixelError, match="Choose which class") as refusal:
        s2p.load_model(with_classes(tmp_path, names))
    assert ", ".join(names) in str(refusal.value)
    assert [read_card(tmp_path, name.upper()).lesion for name in names] == names


@pytest.mark.parametrize(
    "names", [["Other", "Tumor"], ["notils", "tils"], ["normal", "nodule"], ["tumor"]]
)
def test_the_last_of_two_classes_is_the_lesion_if_it_can_be_one(tmp_path, names):
    assert read_card(with_classes(tmp_path, names)).lesion == names[-1]


def test_tiling_needs_no_class(tmp_path, slide):
    sources.require_model(with_classes(tmp_path, PROSTATE))
    assert sources.model_tiling(tmp_path).size_on(slide) == 350 * 0.25 / 0.5


def test_a_stored_card_names_its_class_so_that_its_scores_can_be_explained(tmp_path):
    making.write_zoo_model(tmp_path, timm.create_model("resnet18", num_classes=3))
    card = read_card(with_classes(tmp_path, PROSTATE), "benign")
    assert shared_model(tmp_path, card).card.lesion == "benign"


def test_a_wrapped_classifier_of_three_classes_needs_its_index():
    network = timm.create_model("resnet10t", num_classes=3)
    with pytest.raises(s2p.Slide2PixelError, match=r"3 outputs.*class_index, from 0 to 2"):
        s2p.wrap_model(network, mpp=0.5, tile_size=64)
    network.reset_classifier(2)
    unsaid = s2p.wrap_model(network, mpp=0.5, tile_size=64)
    assert unsaid.card == s2p.wrap_model(network, mpp=0.5, tile_size=64, class_index=-1).card


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": "preactresnet34"}, "no architecture named 'preactresnet34'"),
        ({"architecture": "vit_tiny_patch16_224"}, "not a convolutional network"),
        ({"spec_version": "2.0"}, "spec_version"),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights_are_fetched(
    tmp_path, monkeypatch, change, message
):
    folder, asked = with_classes(tmp_path, ["tumor"], **change), []
    monkeypatch.setattr(
        huggingface_hub,
        "try_to_load_from_cache",
        lambda name, file: asked.append(file) or str(folder / file),
    )
    with pytest.raises(s2p.Slide2PixelError, match=message):
        s2p.load_model("owner/zoo-model")
    assert asked == ["config.json"]
