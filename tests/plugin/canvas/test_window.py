"""What shows in the window belongs to the slide that is in front."""

import shutil
import threading

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from qtpy.QtWidgets import QLabel

import napari_slide2pixel as s2p
from napari_slide2pixel.explaining import explain
from napari_slide2pixel.plugin.canvas import canvas
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.shapes import annotations_of
from napari_slide2pixel.plugin.tabs.study.rows import SLIDE
from napari_slide2pixel.results.folder import ResultsFolder
from tests import making
from tests.making import FOCUS, TILE
from tests.slides import scanners

PLUGIN = "napari-slide2pixel"


def test_what_is_dropped_comes_into_view_and_opens_once(user, three, slide_path):
    path = ResultsFolder(three).ranked()[0].path
    user.open_slide(slide_path)
    for _ in range(2):
        user.look_at(5000, 5000, 8)
        user.viewer.open(path, plugin=PLUGIN)
        corners = np.array([user.on_screen(0, 0), user.on_screen(256, 128)])
        assert (corners >= 0).all()
        assert (corners <= user.viewer.canvas.size[::-1]).all()
    user.open_slide(slide_path)
    assert user.session.current.slide.path == slide_path
    user.viewer.open(three, plugin=PLUGIN)
    user.wait(lambda: user.study.study)
    assert user.tabs.currentWidget() is user.study
    user.click_row(0)
    assert len(user.session.slides) == 2
    assert user.study.slides.result is not None


def test_slides_not_refreshed_or_not_counted_are_flagged(user, three):
    results = ResultsFolder(three)
    for name, change in (("a", {"not_refreshed": "It was offline."}), ("b", {"unlisted": True})):
        file = three / "slides" / name / "slide.json"
        file.write_text(results.records[name].model_copy(update=change).model_dump_json())
    user.open_results(three)
    a, b, _ = sorted(user.column(SLIDE))
    assert a.startswith("a\nnot refreshed")
    assert b.startswith("b\nnot counted")
    assert "1 of 3 slides: not refreshed. 1 of 3 slides: not counted." in user.study.warning.text()
    user.click_row(user.column(SLIDE).index(a))
    assert "It was offline." in user.study.verdict.message.text()


def test_a_class_is_noted_and_nothing_of_a_slide_stays_on_the_next(
    explained, slide_path, model, tmp_path, monkeypatch
):
    user, warned = explained, []
    monkeypatch.setattr(canvas, "show_warning", warned.append)
    stray = (shapely.box(9000, 0, 9100, 100), "Fat")
    other = shutil.copy(slide_path, tmp_path / "rat-102.tif")
    outlines = making.write_geojson(tmp_path / "rat-102.geojson", (FOCUS, "Focus"), stray)
    user.open_annotations(outlines)
    assert "named for another slide" in user.metrics.loading.message.text()
    user.wait(lambda: "Choose the class" in user.metrics.hint.text())
    user.metrics.class_box.value = "Focus"
    user.figures()
    user.metrics.export(tmp_path / "m.csv")
    assert "'Focus' was taken" in user.metrics.class_note.text()
    assert pd.read_csv(tmp_path / "m.csv")["class_note"][0] == user.metrics.class_note.text()
    user.viewer.open(outlines, plugin=PLUGIN)
    assert "named for another slide" in warned[0]
    user.canvas.navigation.hovered.emit(0.987)
    user.explain.job.fail(s2p.Slide2PixelError("unseen cannot be explained"))

    user.viewer.open(other, plugin=PLUGIN)
    shown = " ".join(each.text() for each in user.tabs.findChildren(QLabel) if not each.isHidden())
    for stale in ("unseen", "0.987", "Saved", "Focus", "outside the slide", "another slide"):
        assert stale not in shown

    user.score_slide(model.folder)
    user.explain_selected()
    both = making.write_geojson(tmp_path / "b.geojson", (FOCUS, "Focus"), (FOCUS, "Necrosis"))
    user.open_annotations(both)
    assert user.figures()[["class", "class_note"]].iloc[0].tolist() == ["Necrosis", ""]
    mask = np.zeros(np.array(making.unseen_pixels().shape[:2]) // 4, np.uint8)
    mask[32:64, 96:112] = 255
    Image.fromarray(mask).save(tmp_path / "mask.png")
    user.open_annotations(tmp_path / "mask.png")
    assert user.figures()["precision_chance"][0] == 0.5


def test_a_click_selects_after_a_region_and_the_steady_map_waits_its_turn(
    user, slide_path, model, monkeypatch
):
    user.open_slide(slide_path)
    user.press(user.score.tissue.region_button)
    user.viewer.layers[-1].mode = "add_rectangle"
    user.drag((20, 20), (100, 60), (1.3 * TILE, 100))
    user.score_slide(model.folder)
    for x in (0, TILE):
        user.click_slide(x + 50, 50)
        assert user.session.current.selected == (x, 0, TILE)

    gate, explain_tiles = threading.Event(), explain.explain_tiles
    monkeypatch.setattr(
        explain, "explain_tiles", lambda *a, **k: gate.wait(60) and explain_tiles(*a, **k)
    )
    user.go_to(user.explain)
    user.press(user.explain.explain_top_button)
    user.explain.map_box.value = "steady"
    gate.set()
    user.wait(lambda: not user.explain.job.is_busy)
    assert len(user.session.result.explained("steady")) == 2


def test_cropping_is_one_setting_of_the_slide(user, model, tmp_path):
    path = scanners.write_scn(tmp_path / "a.scn", making.liver(512, 512))
    s2p.score_study(path, model, tmp_path / "results", mpp=0.5)
    user.open_results(tmp_path / "results")
    user.click_row(0)
    view, square = user.canvas.current, shapely.box(300, 300, 400, 400)
    user.go_to(user.metrics)
    assert user.metrics.cropped_box.native.isVisible()
    for name in "xy":
        user.open_annotations(making.write_geojson(tmp_path / f"{name}.geojson", (square, "A")))
    user.metrics.cropped_box.native.click()
    for layer in user.canvas.views.loaded_shapes():
        assert annotations_of(layer, view.layer).regions[0].geometry.equals(square)
    user.type_into(user.score.mpp_edit.native, "0.51")
    drawn = user.viewer.add_shapes(ndim=2, units=view.layer.units)
    assert not (tmp_path / "results" / "outlines").exists()
    drawn.add_rectangles([[(299.5, 299.5), (399.5, 399.5)]])

    def corner(layer):
        layer.save(str(tmp_path / "out.geojson"), plugin=PLUGIN)
        return s2p.read_annotations(tmp_path / "out.geojson").regions[0].geometry.bounds[:2]

    assert corner(drawn) == pytest.approx((300, 300))
    assert corner(view.overlays[Role.SCORES]) == view.state.result.scores.grid[0][:2]
    user.open_results(tmp_path / "results")
    user.click_row(0)
    assert user.session.current.slide.qupath_origin == (0, 0)
