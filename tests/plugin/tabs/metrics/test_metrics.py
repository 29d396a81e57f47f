import numpy as np
import pandas as pd
import pytest

import napari_slide2pixel as s2p
from napari_slide2pixel.evaluating.overlap import overlap_iou
from napari_slide2pixel.plugin.canvas.registry import Role
from tests import fabricated, making
from tests.making import TILE

SELECTED = np.s_[TILE : 2 * TILE, 3 * TILE : 4 * TILE]


def test_the_selected_tile_shows_agreement_and_stability(explained, slide, model):
    user, view, panel = explained, explained.canvas.current, explained.metrics.tile
    outlines = slide.path.with_suffix(".geojson")
    user.open_annotations(outlines)
    user.wait(lambda: Role.OVERLAP in view.overlays)
    explanation = view.state.result.explanations[view.state.selected]
    annotated = s2p.read_annotations(outlines, slide).mask(*view.state.selected.box)
    assert np.array_equal(
        view.overlays[Role.OVERLAP].data[0][SELECTED], explanation.mask() + 2 * annotated
    )
    assert [panel.maps.item(row, 0).text() for row in range(panel.maps.rowCount())] == list(
        explanation.maps
    )

    user.press(panel.stability_button)
    user.wait(lambda: not panel.job.is_busy)
    panel.pairs.selectRow(1)
    below = s2p.explain_tile(slide, model, 3 * TILE, TILE + 32).mask()
    assert panel.pairs.item(1, 2).text() == f"{overlap_iou(explanation.mask(), below, (0, 32)):.2f}"
    assert np.array_equal(
        view.overlays[Role.OVERLAP].data[0][TILE + 32 : 2 * TILE + 32, SELECTED[1]] >= 2, below
    )
    user.go_to(user.explain)
    assert Role.OVERLAP not in view.overlays


def test_any_labels_layer_is_compared_where_it_shows(explained, tmp_path):
    user, units = explained, explained.canvas.current.layer.units
    cells = np.zeros((12, 20), np.uint8)  # of 32 slide pixels, or 16 µm
    cells[4:8, 12] = 3
    layer = user.viewer.add_labels(cells, scale=(16, 16), translate=(7.75, 7.75), units=units)
    assert user.figures()["precision_chance"][0] == 0.25
    layer.brush_size = 1
    layer.paint((4, 15), 3)
    assert user.figures()["precision_chance"][0] == 0.25 + 1 / 16
    layer.undo()
    assert user.figures()["precision_chance"][0] == 0.25
    user.open_slide(making.write_slide(tmp_path / "other.tif", making.liver(256, 128)))
    assert not user.metrics.layer_box.choices


def test_a_prediction_is_a_layer_to_compare_with_and_to_save(
    explained, segmenter_folder, slide, tmp_path
):
    user, view = explained, explained.canvas.current
    user.open_annotations(slide.path.with_suffix(".geojson"))
    user.choose(user.metrics.segment_button, segmenter_folder, user.metrics.segmenting.job)
    layer = view.overlays[Role.PREDICTION]
    predicted = s2p.Segmentation(slide, s2p.load_segmenter(segmenter_folder)).mask(
        *view.state.selected.box
    )
    assert (layer.multiscale, layer.name) == (True, "unseen predicted")
    assert np.array_equal(layer.data[0][SELECTED], predicted)
    assert user.figures()["precision_chance"][0] == pytest.approx(predicted.mean())
    layer.save(str(tmp_path / "predicted.geojson"))
    assert s2p.read_annotations(tmp_path / "predicted.geojson").classes == ["Necrosis"]


def test_choosing_the_steady_map_computes_it(explained, slide, model):
    explained.open_annotations(slide.path.with_suffix(".geojson"))
    explained.explain.map_box.value = "steady"
    assert explained.figures()["map"].tolist() == ["steady"]
    shown = explained.canvas.current.overlays[Role.ATTRIBUTION].data[0][SELECTED]
    assert np.array_equal(
        shown, s2p.explain_tile(slide, model, 3 * TILE, TILE, steady=True).ranks("steady")
    )


def test_the_whole_slide_is_compared_with_a_file_and_with_what_is_drawn(user, tmp_path):
    def figures():
        user.wait(lambda: user.metrics.whole_slide.agreement)
        own = user.metrics.whole_slide.agreement
        return own.found_share, own.foci_found, own.false_foci, own.annotated_mm2

    user.open_results(results := fabricated.write_outlined(tmp_path))
    user.click_row(0)
    user.open_annotations(results / "slides" / "a" / "outlines.geojson")  # not taken for the truth
    assert figures() == pytest.approx((0.5, 1, 1, 0.0016))
    assert "cover 50% of the annotated area" in user.metrics.whole_slide.text.text()
    drawn = user.draw_box(10, 10, 70, 70)
    assert figures() == pytest.approx((4 / 9, 1, 1, 0.0009), rel=0.03)
    drawn.data = [shape + np.array([0, 65]) for shape in drawn.data]
    assert figures() == pytest.approx((0, 0, 2, 0.0009), rel=0.03)
    user.will_choose(tmp_path / "metrics.csv")
    user.press(user.metrics.export_button)
    assert pd.read_csv(tmp_path / "metrics.csv")["slide_false_foci"].tolist() == [2]
    user.metrics.layer_box.value = user.viewer.layers["outlines annotations"]
    user.wait(lambda: "A model drew these" in user.metrics.strays.text())


def test_annotations_are_measured_with_no_outlines_to_compare(user, three):
    user.open_results(three)
    user.click_row(0)
    user.wait(lambda: "0.00063 mm²" in user.metrics.whole_slide.text.text())
    assert user.metrics.whole_slide.agreement is None
