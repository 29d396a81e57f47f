"""A reader's keys, their blindness and their outlines."""

import shutil
import threading

import pandas as pd
import pytest
import shapely
from napari.layers import Shapes
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractSpinBox, QApplication, QComboBox, QLineEdit, QPushButton

from napari_slide2pixel.plugin.canvas.shapes import annotations_of
from napari_slide2pixel.plugin.contributions.launch import open_viewer
from napari_slide2pixel.plugin.tabs.study.rows import DOSE, SCORE
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.drawings import outlines_by_reader
from napari_slide2pixel.review.sightings import Sightings
from napari_slide2pixel.slides import slide as slides
from tests import making

DOWN, UP, ENTER = Qt.Key.Key_PageDown, Qt.Key.Key_PageUp, Qt.Key.Key_Return
FIELDS = (QLineEdit, QComboBox, QAbstractSpinBox)


def journal(results, *columns):
    table = pd.read_csv(results / "verdicts.csv", keep_default_na=False)
    return [tuple(row) for row in table[list(columns)].to_numpy()]


def boxes(user):
    """Return the bounds of the shapes that show, by layer."""
    slide_layer = user.canvas.current.layer
    return {
        layer.name: [each.geometry.bounds for each in annotations_of(layer, slide_layer).regions]
        for layer in user.viewer.layers
        if isinstance(layer, Shapes) and layer.visible
    }


def test_no_shortcut_types_into_a_field(user, three):
    verdict = user.study.verdict
    user.open_results(three)
    user.click_row(0)
    user.click_into(verdict.reader_edit.native)
    user.keys(*"Ann", ENTER, "n")
    assert (verdict.reader, user.session.current.has_visited) == ("Ann", True)

    user.press(verdict.buttons["lesion"])
    user.keys(DOWN, "n")
    assert (verdict.reader, user.session.current.has_visited) == ("Ann", True)
    user.click_into(verdict.note_edit.native)
    user.keys(*"none", DOWN, "n")
    assert (verdict.note_edit.value, user.session.current.has_visited) == ("", True)
    assert journal(three, "verdict", "note", "reader") == [
        ("lesion", "", "Ann"),
        ("", "none", "Ann"),
    ]

    user.go_to(user.score)
    user.click_into(user.score.count_box.native)
    user.keys(UP, "n")
    assert (user.score.count_box.value, user.session.current.has_visited) == (8, True)
    user.click_into(user.score.mpp_edit.native)
    user.keys(Qt.Key.Key_Tab)
    assert user.score.model.edit.native.hasFocus()
    for tab in (user.explain, user.metrics, user.study, user.train, user.score):
        user.go_to(tab)
        assert not isinstance(QApplication.focusWidget(), FIELDS)
        for button in tab.findChildren(QPushButton):
            for switch in (button.setEnabled, button.setVisible):
                if button.isEnabled() and button.isVisible():
                    button.setFocus()
                    switch(False)
                    assert not isinstance(QApplication.focusWidget(), FIELDS), button.text()
                    switch(True)


def test_blind_covers_the_grade_and_ends_with_any_showing(user, three, model):
    verdict = user.study.verdict
    user.go_to(user.study)
    assert user.study.blind_box.isVisible()
    user.type_into(verdict.reader_edit.native, "R")
    open_viewer(three, blind=True, make_viewer=lambda: user.viewer)
    user.wait(lambda: user.session.current)
    user.give_verdict("lesion")
    assert not any(user.column(SCORE) + user.column(DOSE))
    assert (user.session.result, len(user.viewer.layers)) == (None, 1)
    verdict.grade_box.value = "mild"
    user.wait(lambda: user.session.result)
    verdict.grade_box.value = "severe"

    user.click_row(1)
    user.give_verdict("lesion")
    user.press(verdict.reveal_button)
    assert user.session.result is not None
    verdict.grade_box.value = "mild"

    user.click_row(2)
    user.score_slide(model.folder)
    assert "not blind" in verdict.signature.text()
    user.give_verdict("lesion")
    assert not user.column(SCORE)[2]
    user.click_row(0)
    user.wait(lambda: all(user.column(SCORE)))
    assert journal(three, "grade", "blind") == [
        ("", True),
        ("mild", True),
        ("severe", False),
        ("", True),
        ("mild", False),
        ("", False),
    ]


def test_the_open_table_counts_against_every_name_typed_after(user, three):
    user.open_results(three)
    user.press(user.study.blind_box)
    user.study.blind_box.setChecked(True)
    user.click_row(0)
    user.give_verdict("no lesion", reader="First")
    user.click_row(1)
    user.give_verdict("no lesion", reader="Second")
    assert journal(three, "reader", "blind") == [("First", False), ("Second", False)]
    hashes = {record.content_hash for record in ResultsFolder(three).records.values()}
    assert hashes <= Sightings(three).seen_by("SECOND")


def test_a_studys_outlines_are_saved_at_once_under_their_reader(user, three):
    user.open_results(three)
    user.click_row(0)
    record, name = user.study.slides.record, user.session.current.slide.name
    source = user.session.current.slide.path.with_suffix(".geojson")
    original, drawn, edited = source.read_bytes(), f"{name} drawn", f"{name} annotations"

    def saved():
        by_reader = outlines_by_reader(three, record.content_hash).items()
        return {who: sorted(each.geometry.bounds for each in own) for who, own in by_reader}

    def come_back():
        user.go_to(user.study)
        user.click_row(1)
        user.click_row(0)

    assert saved() == {}
    user.draw_box(100, 20, 200, 100)
    (box,) = saved()[""]
    assert box == pytest.approx((100, 20, 200, 100), abs=1)
    user.type_into(user.study.verdict.reader_edit.native, "../A")
    layer = user.viewer.layers[edited]
    layer.data = [layer.data[0] + 5]
    user.viewer.layers.remove(layer)
    assert saved() == {"../A": [(15, 15, 65, 65), box]}
    come_back()
    assert boxes(user) == {drawn: [box], edited: [(15, 15, 65, 65)]}

    user.type_into(user.study.verdict.reader_edit.native, "B")
    come_back()
    assert boxes(user)[edited] == [(10, 10, 60, 60)]
    theirs = user.viewer.layers[f"{drawn} (../A)"]
    theirs.data = [theirs.data[0] * 0 + [(0.5, 0.5), (0.5, 9.5), (9.5, 9.5), (9.5, 0.5)]]
    own = user.viewer.layers[edited]
    own.selected_data = {0}
    own.remove_selected()
    user.study.blind_box.setChecked(True)
    user.wait(lambda: user.session.current)
    assert saved() == {"../A": [(15, 15, 65, 65), box], "B": [(1, 1, 10, 10)]}
    assert boxes(user) == {f"{drawn} (../A)": [(1, 1, 10, 10)], edited: []}
    assert source.read_bytes() == original

    shutil.rmtree(three / "outlines")
    (three / "outlines").touch()
    user.draw_box(100, 20, 200, 100)
    assert "NOT saved" in user.metrics.unsaved.text()


def test_outlines_outside_a_study_outlast_a_slow_hash_and_a_new_name(
    user, tmp_path, data_folder, monkeypatch
):
    gate, digests = threading.Event(), slides.file_digests
    monkeypatch.setattr(slides, "file_digests", lambda files: gate.wait(60) and digests(files))
    path = making.write_slide(tmp_path / "a.tif", making.liver(256, 128))
    user.open_slide(path)
    try:
        user.draw_box(100, 20, 200, 100)
        assert len(list(data_folder.rglob("*.geojson"))) == 1
        user.viewer.layers.remove(user.canvas.current.layer)
    finally:
        gate.set()
    content_hash = slides.open_slide(path).content_hash
    user.wait(lambda: outlines_by_reader(data_folder, content_hash) and not user.viewer.layers)
    user.open_slide(shutil.copy(path, tmp_path / "renamed.tif"))
    user.wait(lambda: boxes(user))
    (box,) = boxes(user)["a drawn"]
    assert shapely.box(*box).area == pytest.approx(8000, rel=0.03)
