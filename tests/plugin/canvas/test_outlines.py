"""A cell model's outlines on the slide, from results that are written with no network."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from napari.layers import Shapes

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.explaining.explanation import KINDS, Explanation, percentile_ranks
from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.plugin.canvas.focus_lines import MOST_VERTICES, FocusLines
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.shapes import annotation_layer_data, annotations_of
from napari_slide2pixel.plugin.state.result import Result
from tests import fabricated, making
from tests.making import TILE

LEFT, RIGHT = fabricated.scores(0).grid
RING = shapely.box(150, 20, 230, 100) - shapely.box(170, 40, 210, 80)


def show(user, slide, scores, **options):
    view = user.canvas.show_slide(slide)
    card = fabricated.CELL_CARD if scores.foci else fabricated.CARD
    view.state.set_result(Result(slide, Path("model"), card, scores, **options))
    return view


def as_lines(segments):
    ends = np.stack([segments[:, 0], segments.sum(axis=1)], axis=1)
    return shapely.multilinestrings(ends[..., ::-1] + 0.5)


def explanation(tile, score, cells=None):
    ranks = percentile_ranks(np.random.default_rng(0).random((TILE, TILE)))
    return Explanation(tile, score, dict.fromkeys(KINDS, ranks), cells)


@pytest.fixture
def small(tmp_path):
    return s2p.open_slide(fabricated.write_slide(tmp_path / "small.tif"))


def test_lines_lie_on_the_outline_at_any_pixel_size_and_leave_the_tissue_untinted(user, small):
    for mpp, bounds, zoom in ((0.5, small.bounds, 4), (0.23, Box(100, 8, 150, 110), 1.5)):
        user.viewer.layers.clear()
        slide = s2p.open_slide(small.path, mpp=mpp)
        slide.bounds = bounds
        view = user.canvas.show_slide(slide)
        user.look_at(190, 60, zoom)
        bare = user.see_only(view.layer)
        show(user, slide, fabricated.outlined_scores([(RING, 3)], mpp=mpp))
        view.state.select(None)
        user.look_at(190, 60, zoom)
        user.viewer.canvas.overlays.scale_bar.visible = False
        changed = (user.viewer.screenshot(flash=False)[..., :3] != bare).any(axis=-1)

        edge = shapely.transform(
            RING.boundary, lambda xy: np.array([user.on_screen(*p) for p in xy])
        )
        drawn = shapely.multipoints(np.argwhere(changed)[:, ::-1] + 0.5)
        assert shapely.hausdorff_distance(drawn, edge) < 2.5
        assert drawn.bounds == pytest.approx(edge.buffer(1).bounds, abs=1.2)


def test_the_outlines_are_no_annotations_but_can_be_saved(user, small, data_folder, tmp_path):
    view = show(user, small, fabricated.outlined_scores(fabricated.FOCI))
    user.press(user.score.foci.dismiss_button)
    user.qtbot.wait(200)
    assert not any(isinstance(layer, Shapes) for layer in user.viewer.layers)
    assert not user.metrics.layer_box.choices
    assert not [*data_folder.rglob("*.geojson")]
    user.viewer.layers.selection.active = view.overlays[Role.OUTLINES]
    user.viewer.layers.save(str(tmp_path / "saved.geojson"), selected=True)
    (saved,) = s2p.read_annotations(tmp_path / "saved.geojson").regions
    assert saved.geometry.equals(fabricated.FOCI[1][0])


def test_only_suspected_tiles_are_coloured_and_for_a_cell_model_only_on_request(user, small):
    for scores in (fabricated.scores(0), fabricated.outlined_scores(fabricated.FOCI[:1])):
        layer = show(user, small, scores).overlays[Role.SCORES]
        assert layer.visible == (scores.foci is None)
        assert layer.colormap.map(layer.data)[0, :, 3].tolist() == [0, 1]
        assert "below 0.5 are never coloured" in user.score.legend.text.text()
    user.score.legend.colour_box.click()
    assert layer.visible
    layer = show(user, small, fabricated.scores(-1e-4)).overlays[Role.SCORES]
    assert not layer.colormap.map(layer.data)[..., 3].any()


def test_hot_spots_on_a_tile_that_is_not_suspected_wait_to_be_asked_for(user, small):
    def marked(role):
        layer = view.overlays.get(role)
        pixels = np.zeros((TILE, 2 * TILE)) if layer is None else np.asarray(layer.data[0])
        return [bool((half > 0).any()) for half in np.hsplit(pixels, 2)]

    loaded = [explanation(LEFT, 0.01), explanation(RIGHT, 0.9)]
    view = show(user, small, fabricated.scores(2), explanations=loaded)
    assert marked(Role.MASK) == marked(Role.ATTRIBUTION) == [False, True]
    user.click_slide(60, 60)
    user.draw_box(10, 10, 60, 60)
    user.wait(user.metrics.tile.maps.isVisible)
    assert Role.OVERLAP not in view.overlays
    user.explain_selected()
    assert (marked(Role.MASK), marked(Role.ATTRIBUTION)) == ([False, True], [True, True])
    view.state.result.set_dismissed(RIGHT, True)
    assert marked(Role.MASK) == [False, False]
    user.explain.hot_spot_box.click()
    assert marked(Role.MASK) == [True, True]


def test_the_cell_map_keeps_its_sign_and_one_scale(user, small):
    cells = np.tile(np.float32([-9, -9, 0, 0, 4, 4, np.nan, np.nan]), (8, 1))
    maps = [explanation(LEFT, 0.1, cells), explanation(RIGHT, 0.9, np.where(cells < 0, 50, cells))]
    view = show(user, small, fabricated.outlined_scores(fabricated.FOCI[:1]), explanations=maps)
    assert user.explain.map_box.current_choice == "Cell map"
    assert not {Role.MASK, Role.ATTRIBUTION} & view.overlays.keys()
    user.look_at(TILE, 64, 2)
    picture = user.see_only(view.overlays[Role.CELLS]).astype(int)

    def colour(x):
        column, row = user.on_screen(x, 64).astype(int)
        return picture[row, column]

    assert colour(30)[2] > colour(30)[0]
    assert colour(66)[0] > colour(66)[2]
    assert colour(66).tolist() == colour(TILE + 66).tolist()
    assert max(colour(x).max() for x in (34, 62, 98)) <= 1

    user.explain.map_box.value = "abs"
    assert {Role.MASK, Role.ATTRIBUTION, Role.CELLS} - view.overlays.keys() == {Role.CELLS}


def test_thousands_of_foci_are_drawn_with_few_lines_and_in_full_where_one_looks():
    generator = np.random.default_rng(0)
    places = generator.uniform(100, 40 * TILE - 100, (3000, 2))
    foci = [(making.blob(generator, x, y, 20), 1) for x, y in places]
    found = fabricated.outlined_scores(foci, columns=40, rows=40).foci.found
    lines, whole = FocusLines(found), Tile(0, 0, 40 * TILE).box
    afar = lines.segments(16, whole)
    assert len(afar) < 1.5 * MOST_VERTICES
    tree = shapely.STRtree(shapely.get_parts(as_lines(afar)))
    assert tree.query_nearest(shapely.points(places), return_distance=True)[1].max() < 40

    x, y = places[0].astype(int).tolist()
    seen = Box(x - 100, y - 100, 200, 200)
    near = lines.segments(0.5, seen)
    assert len(near) < MOST_VERTICES / 4
    assert as_lines(near).buffer(0.13).covers(found[0].outline.boundary)
    assert lines.suit(0.5, seen._replace(x=x - 50))
    assert not lines.suit(0.5, seen._replace(x=x + 400))


def test_a_focus_too_small_to_show_gets_a_ring_around_it():
    found = fabricated.outlined_scores(fabricated.FOCI[1:]).foci.found
    ring = as_lines(FocusLines(found).segments(64, Box(0, 0, 20_000, 20_000)))
    assert ring.envelope.buffer(-32).contains(found[0].outline)


def test_a_green_annotation_shows_in_another_colour_and_is_saved_in_its_own(small, tmp_path):
    regions = [Region(RING, "a", (0, 200, 83)), Region(RING, "b", (200, 0, 0))]
    write_geojson(tmp_path / "own.geojson", regions)
    layer = Shapes.create(*annotation_layer_data(tmp_path / "own.geojson", small))
    assert layer.edge_color[:, :3].argmax(axis=1).tolist() == [2, 0]
    assert annotations_of(layer, None).regions[0].colour == (0, 200, 83)


def test_saved_maps_are_drawn_once_they_can_be_made_out(user, small):
    view = user.canvas.show_slide(small)
    user.canvas.navigation.zoom_by(10 / TILE / user.canvas.navigation.zoom)
    ranks = np.linspace(0, 0.99, TILE**2, dtype=np.float32).reshape(TILE, TILE)
    saved = [Explanation(RIGHT, 0.9, dict.fromkeys(KINDS, ranks))]
    view.state.set_result(
        Result(small, Path("model"), fabricated.CARD, fabricated.scores(2), explanations=saved)
    )
    assert Role.ATTRIBUTION not in view.overlays
    user.canvas.navigation.zoom_by(2)
    user.wait(lambda: {Role.ATTRIBUTION, Role.MASK, Role.CAPTIONS} <= view.overlays.keys())
    assert user.viewer.layers.selection.active is view.layer
