import json

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score

import napari_slide2pixel as s2p
from napari_slide2pixel.reports.training import report_training
from tests.making import SMALL_ENCODER, TILE


@pytest.fixture
def table(manifest):
    table = pd.read_csv(manifest, dtype=str)
    return table.assign(slide=[manifest.parent / name for name in table["slide"]])


def train(table, tmp_path, **options):
    table.to_csv(tmp_path / "manifest.csv", index=False)
    options = {"head": "linear", "tile_size": TILE, "encoder": SMALL_ENCODER} | options
    return s2p.train_model(tmp_path / "manifest.csv", tmp_path / "model", **options)


def test_the_model_folder_records_what_was_measured(model_folder):
    metrics = json.loads((model_folder / "metrics.json").read_text())
    folds = pd.read_csv(model_folder / "predictions.csv").groupby("fold")
    aucs = [roc_auc_score(fold["label"], fold["logit"]) for _, fold in folds]
    assert (metrics["auc_mean"], metrics["auc_std"]) == pytest.approx((np.mean(aucs), np.std(aucs)))
    assert metrics["auc_mean"] > 0.9
    head = load_file(model_folder / "head.safetensors")
    shapes = [tuple(head[key].shape) for key in sorted(head) if "weight" in key]
    assert shapes == [(2048, 2048), (1024, 2048), (2, 1024)]


def test_a_held_out_study_and_unlabelled_slides_take_no_part(table, tmp_path):
    table.loc[table["study"] == "S3", "slide"] = [f"absent-{n}.tif" for n in range(10)]
    table.loc[0, "label"] = ""
    metrics = train(table, tmp_path, hold_out="s3")
    card = s2p.load_model(tmp_path / "model").card
    assert (card.studies, len(card.slides)) == (["S0", "S1", "S2"], 29)
    assert "1 slides have no label" in " ".join(metrics.notes)


@pytest.mark.parametrize("head", ["linear", "cells"])
def test_shuffled_labels_give_no_model(table, tmp_path, head):
    # Half of each true class gets each label. A plain shuffle may keep some of the truth.
    table["label"] = table.sample(frac=1, random_state=0).groupby("label").cumcount() % 2
    with pytest.raises(s2p.Slide2PixelError, match="Nothing was learned"):
        train(table, tmp_path, head=head)
    assert not (tmp_path / "model").exists()


def test_an_unreadable_slide_is_left_out_and_named(table, tmp_path):
    (tmp_path / "broken.tif").write_text("no slide")
    table.loc[0, "slide"] = "broken.tif"
    (message,) = train(table, tmp_path).left_out
    assert "broken.tif" in message


def test_all_missing_and_doubled_slides_are_listed_together(table, tmp_path):
    table.loc[:2, "slide"] = ["first.tif", "second.tif", table["slide"][3]]
    with pytest.raises(s2p.Slide2PixelError, match=r"(?s)first\.tif.*second\.tif.*listed 2 times"):
        train(table, tmp_path)


def test_a_model_is_replaced_only_when_asked_and_other_files_never(table, tmp_path):
    train(table, tmp_path)
    with pytest.raises(s2p.Slide2PixelError, match="holds a model"):
        train(table, tmp_path)
    train(table, tmp_path, overwrite=True, lesion="fat")
    assert s2p.load_model(tmp_path / "model").card.lesion == "fat"
    (tmp_path / "model" / "notes.txt").touch()
    with pytest.raises(s2p.Slide2PixelError, match="no model's"):
        train(table, tmp_path, overwrite=True)


def test_every_study_is_tested_by_a_cell_model_that_is_the_default(cell_model_folder, table):
    assert s2p.load_model(cell_model_folder).card.head == "cells"
    predictions = pd.read_csv(cell_model_folder / "predictions.csv")
    assert len(predictions) == predictions["slide"].nunique() == len(table)
    assert (predictions.groupby("study")["fold"].nunique() == 1).all()
    assert roc_auc_score(predictions["label"], predictions["logit"]) > 0.9


def test_annotations_play_no_part_in_a_cell_model(cell_model_folder, table, tmp_path):
    train(table.drop(columns="annotations"), tmp_path, head="cells", encoder=None)
    own, theirs = (s2p.load_model(each).card for each in (tmp_path / "model", cell_model_folder))
    assert (own.head_sha256, own.pooling) == (theirs.head_sha256, theirs.pooling)


@pytest.mark.parametrize(("head", "encoder"), [("linear", None), ("cells", SMALL_ENCODER)])
def test_the_cut_off_follows_the_sensitivity_and_wrong_calls_are_listed(
    table, tmp_path, head, encoder
):
    table.loc[[0, 11, 22], "label"] = "1"  # three healthy slides
    loose, strict = (
        train(table, tmp_path, head=head, sensitivity=own, overwrite=True, encoder=encoder).pooled
        for own in (1, 0.7)
    )
    assert loose.found[0] > strict.found[0]
    assert loose.cleared[0] < strict.cleared[0]
    page = report_training(tmp_path / "model").read_text(encoding="utf-8")
    assert all(f"<td>{name}<td>S{name[3]}<td>lesion missed" in page for name in ("00000", "00011"))
    assert "sensitivity is {} and specificity {}".format(*strict.rates()) in page
    assert f"({strict.found[0]} of 19)" in strict.rates()[0]


def test_a_sensitivity_in_percent_is_refused(table, tmp_path):
    with pytest.raises(s2p.Slide2PixelError, match="90 is no share"):
        train(table, tmp_path, sensitivity=90)
