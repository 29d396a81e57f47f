"""napari's keys, settings and other people's layers stay as we found them."""

import numpy as np
import pytest
from napari.layers import Shapes
from napari.settings import get_settings
from napari.utils import resize_dask_cache
from qtpy.QtCore import Qt

import napari_slide2pixel as s2p
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.state.result import Result
from tests import fabricated

DOWN = Qt.Key.Key_PageDown


def show_scored(user, folder):
    """Open a slide, and lay scores on it. Return its view."""
    user.open_slide(fabricated.write_slide(folder / "own.tif", seed=99))
    view = user.canvas.current
    view.state.set_result(Result(view.slide, folder, fabricated.CARD, fabricated.scores(2)))
    return view


def test_n_is_ours_only_while_a_scored_slide_is_in_front_of_an_open_dock(user, tmp_path):
    theirs, dock = [], user.tabs.parentWidget()
    user.viewer.bind_key("N", lambda viewer: theirs.append("n"))
    before = dict(user.viewer.keymap)

    def is_theirs():
        user.qtbot.wait(20)
        theirs.clear()
        user.press_key("n")
        return bool(theirs)

    user.open_slide(fabricated.write_slide(tmp_path / "unscored.tif"))
    unscored = user.canvas.current
    assert is_theirs()
    view = show_scored(user, tmp_path)
    assert not is_theirs()
    assert view.state.has_visited
    user.canvas.look_at(unscored)
    assert is_theirs()
    user.canvas.look_at(view)
    dock.hide()
    assert is_theirs()
    dock.show()
    assert not is_theirs()
    user.viewer.window.remove_dock_widget(dock)
    assert is_theirs()
    assert user.viewer.keymap == before


def test_a_key_that_is_bound_while_we_hold_it_keeps_that_binding(user, tmp_path):
    theirs = []
    show_scored(user, tmp_path)
    user.viewer.bind_key("N", lambda viewer: theirs.append("n"), overwrite=True)
    user.viewer.layers.clear()
    user.press_key("n")
    assert theirs == ["n"]


def test_page_down_is_ours_only_while_a_study_is_open(user, three):
    theirs = []
    user.viewer.bind_key("PageDown", lambda viewer: theirs.append("down"))
    user.press_key(DOWN)
    user.open_results(three)
    user.press_key(DOWN)
    assert (theirs, user.study.table.name) == (["down"], "a")
    user.wait(lambda: not user.study.slides.job.is_busy)
    user.tabs.parentWidget().hide()
    user.qtbot.wait(20)
    user.press_key(DOWN)
    assert (theirs, user.study.table.name) == (["down", "down"], "a")


def test_a_users_own_shapes_are_placed_and_saved_but_not_styled(user, tmp_path, data_folder):
    def style(layer):
        return layer.current_face_color, layer.current_edge_color, layer.current_edge_width

    view = show_scored(user, tmp_path)
    grid = view.overlays[Role.SCORES]
    own = user.viewer.add_shapes(
        ndim=2, scale=grid.scale, translate=grid.translate, units=grid.units
    )
    own.add_rectangles([[(9.5, 19.5), (49.5, 99.5)]])
    user.look_at(100, 50, 0.1)
    assert style(own) == style(Shapes())
    assert (own.metadata, own.edge_width) == ({}, [1])
    user.wait(lambda: [*data_folder.rglob("*.geojson")])
    (file,) = data_folder.rglob("*.geojson")
    (region,) = s2p.read_annotations(file).regions
    assert region.geometry.bounds == pytest.approx((20, 10, 100, 50))

    user.go_to(user.metrics)
    user.press(user.metrics.draw_button)
    face, edge, width = style(user.viewer.layers[-1])
    assert (face, width) == ("#00000000", 32)
    assert edge != own.current_edge_color


@pytest.mark.parametrize("scale_bar", [False, True])
def test_settings_and_other_layers_are_left_as_they_were(user, tmp_path, scale_bar):
    viewer, settings = user.viewer, get_settings().model_dump()
    viewer.canvas.overlays.scale_bar.visible = scale_bar
    theirs = viewer.add_labels(np.ones((4, 4), np.uint8), scale=(3, 3), units=("um", "um"))
    viewer.layers.remove(show_scored(user, tmp_path).layer)
    user.wait(lambda: list(viewer.layers) == [theirs])
    assert (theirs.metadata, theirs.visible, list(theirs.scale)) == ({}, True, [3, 3])
    assert viewer.canvas.overlays.scale_bar.visible == scale_bar
    assert get_settings().model_dump() == settings


def test_a_closed_slide_leaves_no_pixels_in_naparis_cache(user, tmp_path):
    view, size = show_scored(user, tmp_path), resize_dask_cache().cache.available_bytes
    assert resize_dask_cache().cache.total_bytes
    user.viewer.layers.remove(view.layer)
    assert not resize_dask_cache().cache.total_bytes
    assert resize_dask_cache().cache.available_bytes == size
