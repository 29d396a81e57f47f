"""Open a slide, score it, explain a tile, compare with annotations."""

import numpy as np
import pandas as pd
import pytest
import shapely
import timm
from PIL import Image

import napari_slide2pixel as s2p
from napari_slide2pixel.evaluating.agreement import METRICS
from napari_slide2pixel.evaluating.whole_slide import compare_outlines
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.results.amounts import area_text
from tests import making
from tests.making import FOCUS, TILE


@pytest.mark.parametrize("zoom", [1, 2], ids=["as trained", "0.25 um"])
def test_the_whole_path_gives_the_librarys_figures(user, model, tmp_path, zoom):
    picture = Image.fromarray(making.unseen_pixels())
    enlarged = picture.resize((picture.width * zoom, picture.height * zoom), Image.LANCZOS)
    path = making.write_slide(tmp_path / "slide.tif", np.asarray(enlarged), 0.5 / zoom, (1, 2))
    focus = shapely.transform(FOCUS, lambda points: points * zoom)
    outlines = making.write_geojson(tmp_path / "outlines.geojson", (focus, "Necrosis"))
    size, slide = TILE * zoom, s2p.open_slide(path)

    def library_figures(annotations, **options):
        explanation = s2p.explain_tile(slide, model, 3 * size, size)
        return s2p.compare_with_annotations([explanation], annotations, **options)[METRICS]

    user.open_slide(path)
    user.score_slide(model.folder)
    assert "necrosis suspected" in user.score.headline.text()
    assert "SYNTHETIC" in user.score.caption.text()
    assert user.session.result.scores.tiles.equals(s2p.score_slide(slide, model).tiles)

    user.click_slide(0.5 * size, 2.5 * size)
    assert user.session.current.selected == Tile(0, 2 * size, size)
    user.click_slide(3.1 * size, 1.9 * size)
    assert user.session.current.selected == Tile(3 * size, size, size)
    user.explain_selected()

    user.open_annotations(outlines)
    expected = library_figures(s2p.read_annotations(outlines, slide))
    pd.testing.assert_frame_equal(user.figures()[METRICS], expected, check_exact=True)
    assert expected["precision_chance"][0] == pytest.approx(FOCUS.area / TILE**2, abs=0.002)

    user.press(user.metrics.draw_button)
    drawn = user.viewer.layers[-1]
    drawn.mode = "add_rectangle"
    corners = np.array([(3.2, 1.25), (3.75, 1.8)]) * size
    user.drag(corners[0], corners.mean(axis=0), corners[1])
    box = shapely.MultiPoint(drawn.data[0][:, ::-1] + 0.5).envelope
    assert box.bounds == pytest.approx(corners.ravel(), abs=zoom)
    same = s2p.read_annotations(making.write_geojson(tmp_path / "drawn.geojson", (box, "")))
    pd.testing.assert_frame_equal(user.figures()[METRICS], library_figures(same), check_exact=True)

    user.explain.map_box.value, user.explain.threshold_slider.value = "evidence", 0.8
    expected = library_figures(same, kind="evidence", thresholds=[0.8])
    pd.testing.assert_frame_equal(user.figures()[METRICS], expected, check_exact=True)

    user.will_choose(tmp_path / "metrics.csv")
    user.press(user.metrics.export_button)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "metrics.csv")[METRICS], expected)


def test_layers_are_drawn_on_their_slide_pixels(explained):
    user, view = explained, explained.canvas.current
    user.look_at(3.5 * TILE, 1.5 * TILE, 2)

    def drawn_box(role):
        rows, columns = np.nonzero(user.see_only(view.overlays[role]).any(axis=-1))
        return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1

    view.overlays[Role.SCORES].opacity = 1
    assert drawn_box(Role.SCORES)[2] == pytest.approx(user.on_screen(4 * TILE, 0)[0], abs=1)
    view.overlays[Role.ATTRIBUTION].colormap = "gray_r"
    corners = [*user.on_screen(3 * TILE, TILE), *user.on_screen(4 * TILE, 2 * TILE)]
    assert drawn_box(Role.ATTRIBUTION) == pytest.approx(corners, abs=1)
    rows, columns = np.nonzero(view.state.result.explanations[view.state.selected].mask())
    first = user.on_screen(3 * TILE + columns.min(), TILE + rows.min())
    last = user.on_screen(3 * TILE + columns.max() + 1, TILE + rows.max() + 1)
    view.overlays[Role.MASK].contour = 0
    assert drawn_box(Role.MASK) == pytest.approx([*first, *last], abs=1)


def test_all_explained_tiles_share_one_layer_and_the_key_steps_through_them(explained):
    user, layers = explained, len(explained.viewer.layers)
    user.press(user.explain.explain_top_button)
    user.wait(lambda: not user.explain.job.is_busy)
    top = user.session.result.scores.top(8)
    assert set(user.session.result.explanations) == set(top)
    assert len(user.viewer.layers) == layers
    user.press_key("n")
    assert user.session.current.selected == top[1]


def test_a_drag_pans_and_selects_nothing(explained):
    before = explained.session.current.selected
    explained.look_at(2 * TILE, 1.5 * TILE, 1)
    explained.drag((20, 20), (50, 50), (90, 90))
    assert explained.session.current.selected == before


def test_figures_follow_an_edit(explained, slide_path):
    explained.open_annotations(slide_path.with_suffix(".geojson"))
    assert explained.figures()["intersection"][0] == 1
    layer = explained.viewer.layers[-1]
    layer.data = [shape - (0, 2 * TILE) for shape in layer.data]
    assert explained.figures()[METRICS].isna().all(axis=None)
    assert "undefined" in explained.metrics.headline.text()


def test_a_transformed_shapes_layer_is_compared_where_it_shows(explained):
    tile_grid = explained.canvas.current.overlays[Role.SCORES]
    left_half = np.array([(0.5, 2.5), (1.5, 3.0)])
    explained.viewer.add_shapes(
        [left_half], scale=tile_grid.scale, translate=tile_grid.translate, units=tile_grid.units
    )
    assert explained.figures()["precision_chance"][0] == 0.5


def test_a_zoo_models_class_is_chosen_and_its_resized_map_lies_on_its_tile(
    user, slide_path, tmp_path
):
    making.write_zoo_model(tmp_path, timm.create_model("resnet18", num_classes=3))
    user.open_slide(slide_path)
    user.choose(user.score.model.folder_button, tmp_path, user.score.model.job)
    user.press(user.score.score_button)
    assert "Stroma" in user.score.job.message.text()  # with three classes, none is guessed
    user.score.model.class_box.value = "Stroma"
    user.press(user.score.score_button)
    user.wait(lambda: not user.score.job.is_busy)
    assert "Stroma only" in user.score.caption.text()
    user.click_slide(200, 200)
    user.explain_selected()
    user.look_at(262, 262, 2)
    layer = user.canvas.current.overlays[Role.ATTRIBUTION]
    layer.colormap = "gray_r"
    rows, columns = np.nonzero(user.see_only(layer).any(axis=-1))
    corners = [*user.on_screen(175, 175), *user.on_screen(350, 350)]
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == pytest.approx(
        corners, abs=1
    )


def test_the_whole_path_with_a_cell_model(user, cell_model, slide):
    user.open_slide(slide.path)
    user.type_into(user.score.model.edit.native, cell_model.folder)
    user.press(user.score.tissue.preview_button)
    user.wait(lambda: "will be examined" in user.score.tissue.summary.text())
    user.score_slide(cell_model.folder)
    view, scores = user.canvas.current, s2p.score_slide(slide, cell_model)
    assert "necrosis suspected" in user.score.headline.text()
    assert f"1 focus, {area_text(scores.lesion_mm2)} mm²" in user.score.lesion.text()
    assert "specificity" in user.score.caption.text()
    corners = shapely.multipoints(view.overlays[Role.OUTLINES].data[:, 0, ::-1] + 0.5)
    assert scores.foci.found[0].outline.boundary.buffer(0.01).covers(corners)

    user.press_key("n")
    tile, focus = view.state.selected, view.state.focus
    assert tile == scores.top(1)[0]
    user.explain_selected()
    assert view.state.focus is focus
    explanation = s2p.explain_tile(slide, cell_model, tile.x, tile.y)
    side, row, column = len(explanation.cells), tile.y // TILE, tile.x // TILE
    shown = view.overlays[Role.CELLS].data[0][row * side :, column * side :][:side, :side]
    assert np.array_equal(shown, explanation.cells, equal_nan=True)

    user.open_annotations(outlines := slide.path.with_suffix(".geojson"))
    annotations = s2p.read_annotations(outlines, slide)
    user.wait(lambda: user.metrics.whole_slide.agreement)
    expected = compare_outlines(scores.outlines, annotations, slide)
    assert user.metrics.whole_slide.agreement == expected
    assert expected.foci_found == 1
    user.explain.map_box.value = "abs"
    paper = s2p.compare_with_annotations([explanation], annotations)
    pd.testing.assert_frame_equal(user.figures()[METRICS], paper[METRICS], check_exact=True)
    assert Role.MASK in view.overlays
