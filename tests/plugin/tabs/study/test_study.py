"""From labelled slides to a model, a ranking, an explained tile and a verdict."""

import functools
import shutil
import threading

import numpy as np
import pandas as pd
import pytest
import zarr
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication

import napari_slide2pixel as s2p
from napari_slide2pixel.models import model as models
from napari_slide2pixel.models.sources import read_card
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.tabs.study.rows import DOSE, SCORE, SLIDE
from napari_slide2pixel.runs import slide_task, train
from napari_slide2pixel.training import mlp
from tests import fabricated, making


def from_manifest_to_verdict(user, manifest, lesion, folder):
    user.train_from(manifest, folder / "model", lesion)
    assert "of 16) and specificity" in user.train.summary.text()
    assert "specificity" in user.train.summary.text()
    assert read_card(folder / "model").head == "cells"
    assert "within studies" in user.train.summary.text()
    user.start_study(manifest, folder / "results")
    user.wait(lambda: not user.study.run.job.is_busy)
    ranking = pd.read_csv(folder / "results" / "ranking.csv", dtype=str)
    assert [name.split()[0] for name in user.column(SLIDE)] == ranking["slide"].tolist()
    assert ranking["label"][0] == "1"

    user.click_row(0)
    assert user.session.current.slide.name == ranking["slide"][0]
    user.explain_selected()
    assert user.figures()["intersection"][0] == 1
    user.give_verdict("lesion")
    user.study.verdict.grade_box.value = "mild"
    last = pd.read_csv(folder / "results" / "verdicts.csv", dtype=str).iloc[-1]
    assert last[["slide", "verdict", "grade", "reader"]].tolist() == [
        ranking["slide"][0],
        "lesion",
        "mild",
        "R",
    ]
    user.study.pages.setCurrentWidget(user.study.doses)
    assert "Lesion area rises with dose" in user.study.doses.summary.text()
    assert (folder / "model" / "report.html").exists()
    assert (folder / "results" / "report.html").exists()


@pytest.fixture
def small_tiles(monkeypatch):
    quick = functools.partial(train.train_model, tile_size=making.TILE)
    monkeypatch.setattr(train, "train_model", quick)


def test_the_whole_way_with_no_terminal(user, manifest, small_tiles, tmp_path):
    from_manifest_to_verdict(user, manifest, "necrosis", tmp_path)


@pytest.mark.slow
@making.needs_shared
def test_the_whole_way_on_the_colon_study(user, tmp_path):
    user.patience = 1800
    from_manifest_to_verdict(user, making.build_colon_study(tmp_path / "colon"), "tumor", tmp_path)


def test_ticked_slides_train_a_model(user, manifest, small_tiles, tmp_path, monkeypatch):
    monkeypatch.setattr(mlp, "EPOCHS", 2)
    user.go_to(user.train)
    user.choose(user.train.folder_button, manifest.parent / "slides", user.train.job)
    assert not user.train.train_button.isEnabled()
    for row in (row for row in range(40) if row % 10 >= 6):
        user.train.ticks.item(row).setCheckState(Qt.CheckState.Checked)
    user.train.head_box.value = "mlp"
    user.type_into(user.train.encoder_edit.native, making.SMALL_ENCODER)
    user.finish_training(tmp_path / "model", "necrosis")
    card = read_card(tmp_path / "model")
    assert (card.head, card.encoder.source) == ("mlp", making.SMALL_ENCODER)
    assert user.score.model.edit.value == str(tmp_path / "model")
    labels = pd.read_csv(tmp_path / "model-labels.csv")["label"]
    assert labels.equals(pd.read_csv(manifest)["label"])


def test_finished_slides_can_be_read_during_a_run_which_can_be_paused(
    user, manifest, model, tmp_path, monkeypatch
):
    gate, score = threading.Semaphore(3), slide_task.score_lesions
    monkeypatch.setattr(
        slide_task, "score_lesions", lambda *a, **k: gate.acquire() and score(*a, **k)
    )
    user.session.choose_model(model.folder)
    user.start_study(manifest, tmp_path)
    try:
        user.wait(lambda: user.study.warning.text().startswith("37 of 40"))
        user.click_row(0)
        assert user.session.result is not None
        user.press(user.study.run.job.pause_button)
    finally:
        gate.release(40)
    user.qtbot.wait(1200)
    assert user.study.warning.text().startswith(("36 of 40", "37 of 40"))
    user.press(user.study.run.job.pause_button)
    user.wait(lambda: not user.study.run.job.is_busy)
    assert "not scored" not in user.study.warning.text()


def test_saved_slides_open_with_no_network_and_keys_step_through_them(user, results, monkeypatch):
    s2p.report_study(results, leading=2)
    monkeypatch.delattr(models, "shared_model")
    user.open_results(results)
    user.click_row(0)
    layers = len(user.viewer.layers)
    user.press_key(Qt.Key.Key_PageDown)
    user.wait(lambda: not user.study.slides.job.is_busy)
    assert user.session.current.slide.name == user.column(SLIDE)[1]
    assert (len(user.viewer.layers), len(user.figures())) == (layers, 3)
    for tile in user.session.result.top(2):
        user.press_key("n")
        assert user.session.current.selected == tile


def test_slides_not_scored_stay_on_top_and_doses_sort_by_number(user, slide_path, model, tmp_path):
    making.write_slide(tmp_path / "blank.tif", np.full((300, 300, 3), making.GLASS, np.uint8))
    (tmp_path / "cut.tif").write_bytes(slide_path.read_bytes()[:9000])
    rows = ["slide,dose", "blank.tif,0", "cut.tif,0"]
    for dose in ("100 mg/kg", "Vehicle", "20 mg/kg"):
        rows.append(f"{shutil.copy(slide_path, tmp_path / f'{dose[:3]}x.tif')},{dose}")
    (tmp_path / "m.csv").write_text("\n".join(rows))
    s2p.score_study(tmp_path / "m.csv", model, tmp_path / "results")
    user.open_results(tmp_path / "results")
    user.study.table.horizontalHeader().sectionClicked.emit(DOSE)
    assert user.column(DOSE)[2:] == ["Vehicle", "20 mg/kg", "100 mg/kg"]
    blank, cut = user.column(SCORE)[:2]
    assert blank.startswith("NOT SCORED\nNo tissue")
    assert "truncated" in cut
    user.type_into(user.study.filter_edit, "VEH")
    assert user.column(DOSE) == ["Vehicle"]


def test_a_blind_reader_sees_nothing_until_their_own_verdict(user, ten):
    user.open_results(ten)
    user.click_row(0)
    user.give_verdict("lesion", reader="Other")
    user.type_into(user.study.verdict.reader_edit.native, "R")
    user.study.blind_box.setChecked(True)
    user.wait(lambda: not user.study.slides.job.is_busy)
    assert not any(user.column(SCORE) + user.column(DOSE))
    assert (user.session.result, len(user.viewer.layers)) == (None, 1)
    user.give_verdict("no lesion")
    assert sum(map(bool, user.column(SCORE))) == 1
    assert user.session.result is not None
    assert pd.read_csv(ten / "verdicts.csv")["blind"].tolist() == [
        False,
        False,
    ]  # R saw the table


def test_notes_and_dismissals_go_to_their_own_slide(user, ten, slide_path):
    user.open_results(ten)
    user.click_row(0)
    first, top = user.column(SLIDE)[0], user.session.current.selected
    user.type_into(user.study.verdict.reader_edit.native, "R")
    user.press(user.study.focus.dismiss_button)
    assert top not in user.session.result.top(8)
    assert "(" in user.column(SCORE)[user.column(SLIDE).index(first)]
    user.qtbot.keyClicks(user.study.verdict.note_edit.native, "<b>fold")
    user.press_key(Qt.Key.Key_PageDown)
    user.wait(lambda: not user.study.slides.job.is_busy)
    assert user.session.current.slide.name == user.column(SLIDE)[0]
    (row,) = pd.read_csv(ten / "verdicts.csv", dtype=str).itertuples()
    assert (row.slide, row.note) == (first, "<b>fold")
    assert user.study.verdict.note_edit.value == ""
    user.open_slide(slide_path)
    assert not user.study.verdict.buttons["lesion"].isEnabled()


def test_moved_slides_are_asked_for_once(user, tmp_path):
    a, b = (fabricated.write_slide(tmp_path / "old" / f"{name}.tif") for name in "ab")
    fabricated.write_results(tmp_path / "results", [(a, 1, {}), (b, 1, {})])
    user.open_results(tmp_path / "results")
    user.will_choose(shutil.move(tmp_path / "old", tmp_path / "new"))
    user.click_row(0)
    user.will_choose("")
    user.click_row(1)
    assert user.session.result.slide.path == tmp_path / "new" / "b.tif"


def test_napari_saves_scores_masks_and_maps(explained, tmp_path):
    view = explained.canvas.current
    for role, name in {
        Role.SCORES: "a.geojson",
        Role.MASK: "b.geojson",
        Role.ATTRIBUTION: "c.ome.zarr",
    }.items():
        explained.viewer.layers.selection.active = view.overlays[role]
        explained.viewer.layers.save(str(tmp_path / name), selected=True)
    explanation = view.state.result.explanations[view.state.selected]
    assert len(s2p.read_annotations(tmp_path / "a.geojson")) == 12
    saved = s2p.read_annotations(tmp_path / "b.geojson").mask(*view.state.selected.box)
    assert np.array_equal(saved, explanation.mask())
    assert np.nanmax(zarr.open_group(tmp_path / "c.ome.zarr")["0"][0]) == explanation.ranks().max()
    plain = explained.viewer.add_image(np.zeros((4, 4), np.uint8), units=view.layer.units)
    assert plain.save(str(tmp_path / "plain"))[0].endswith(".tif")


def test_scrolling_over_the_grade_changes_no_verdict(user, ten):
    user.open_results(ten)
    user.click_row(0)
    user.give_verdict("no lesion")
    box, at = user.study.verdict.grade_box.native, QPointF(5, 5)
    none = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase)
    QApplication.sendEvent(box, QWheelEvent(at, at, QPoint(), QPoint(0, -120), *none, False))
    assert pd.read_csv(ten / "verdicts.csv")["verdict"].tolist() == ["no lesion"]
