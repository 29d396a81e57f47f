"""An evaluation and a segmenter that format version 1 wrote, by make_version_1.py."""

import hashlib
import json
import tarfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from safetensors.torch import save

import napari_slide2pixel as s2p
from napari_slide2pixel.evaluating.summary import Summary
from napari_slide2pixel.files.storage import read_record
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.models.head import load_head
from napari_slide2pixel.reports.evaluation import report_evaluation
from napari_slide2pixel.segmenting.unet import empty_unet
from tests import making


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("version-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def holds(now, then):
    """Tell whether a record still has all that was stored, whatever has been added."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    return now == then


def test_an_evaluation_opens_whole_and_gives_its_report(old):
    file = old / "evaluation" / "summary.json"
    summary, stored = read_record(file, Summary), json.loads(file.read_text())
    assert stored["format_version"] == 1
    assert holds(summary.model_dump(mode="json"), stored)
    report = report_evaluation(
        file.parent, summary, read_record(old / "model/model.json", ModelCard)
    )
    assert report.read_text("utf-8").count("<img") == 7


def test_its_folder_is_refreshed_with_the_same_figures(old, model, slide_path):
    card, out = read_record(old / "model/model.json", ModelCard), old / "evaluation"
    own = replace(model, card=card, head=load_head(old / "model/head.safetensors"))
    listed = old / "m.csv"
    listed.write_text(f"slide,annotations\n{slide_path},{slide_path.with_suffix('.geojson')}")
    before = {path: pd.read_csv(path) for path in out.glob("*.csv")}
    for other, sample in ((own, 2), (model, 1)):
        with pytest.raises(s2p.Slide2PixelError, match="another model or other settings"):
            s2p.evaluate(listed, other, out, sample=sample)

    summary = s2p.evaluate(listed, own, out, sample=1)
    assert (summary.format_version, summary.whole_slides) == (2, None)
    assert set(out.glob("*.csv")) == set(before)
    for name in ("tiles", "agreement", "pairs"):
        path = out / f"{name}.csv"
        pd.testing.assert_frame_equal(pd.read_csv(path), before[path], atol=0.02)


def test_a_segmenter_opens_whole(old):
    folder, weights = old / "segmenter", empty_unet("resnet18", 2).state_dict()
    data = save({name: value.cpu().contiguous() for name, value in weights.items()})
    stored = json.loads((folder / "segmenter.json").read_text())
    stored["unet_sha256"] = hashlib.sha256(data).hexdigest()
    (folder / "unet.safetensors").write_bytes(data)
    (folder / "segmenter.json").write_text(json.dumps(stored))

    segmenter = s2p.load_segmenter(folder)
    assert stored["format_version"] == 1
    assert holds(segmenter.card.model_dump(mode="json"), stored)
    assert segmenter.labels(making.liver(64, 64)).shape == (64, 64)
