import numpy as np
import pytest

from napari_slide2pixel.plugin.canvas.registry import Role
from tests.making import TILE


def preview(user, slide_path, model_folder):
    user.open_slide(slide_path)
    user.type_into(user.score.model.edit.native, model_folder)
    user.press(user.score.tissue.preview_button)
    expect_tiles(user, 12)


def expect_tiles(user, count):
    user.wait(lambda: user.score.tissue.summary.text().startswith(f"{count} tiles"))
    assert len(user.canvas.current.overlays[Role.TILES].data) == 4 * count


def test_painting_changes_what_is_scored(user, slide_path, model_folder):
    preview(user, slide_path, model_folder)
    user.press(user.score.tissue.erase_button)
    user.canvas.current.overlays[Role.TISSUE].brush_size = 6
    user.drag((3.4 * TILE, 1.5 * TILE), (3.6 * TILE, 1.5 * TILE))
    expect_tiles(user, 11)
    user.score_slide(model_folder)
    assert (3 * TILE, TILE, TILE) not in user.session.result.scores.grid
    assert user.score.headline.text().startswith("PART of the slide")

    user.press(user.score.tissue.preview_button)
    user.press(user.score.tissue.add_button)
    user.canvas.current.overlays[Role.TISSUE].brush_size = 14
    user.drag((3.4 * TILE, 1.5 * TILE), (4.5 * TILE, 1.5 * TILE))
    expect_tiles(user, 13)
    user.score_slide(model_folder)
    assert user.score.headline.text().startswith("Slide score")


def test_a_drawn_region_limits_the_score_and_the_rest_shows_as_unexamined(
    user, slide_path, model_folder
):
    preview(user, slide_path, model_folder)
    user.press(user.score.tissue.region_button)
    user.viewer.layers[-1].mode = "add_rectangle"
    user.drag((20, 20), (100, 60), (1.3 * TILE, 100))
    expect_tiles(user, 2)
    user.score_slide(model_folder)
    assert user.score.headline.text().startswith("PART of the slide")
    assert user.session.result.scores.coverage.share == pytest.approx(2 / 12, abs=0.01)
    assert "greyed out" in user.score.coverage.text()
    assert user.metrics.layer_box.value is None

    user.look_at(2 * TILE, 1.5 * TILE, 1)
    grey = user.canvas.current.overlays[Role.UNEXAMINED]
    grey.opacity = 1  # it has faded at this magnification
    tinted = user.see_only(grey).any(axis=-1)
    for x, y, expected in ((-3, -3, False), (3, -3, True), (-3, 3, True)):
        column, row = np.round(user.on_screen(2 * TILE + x, TILE + y)).astype(int)
        assert tinted[row, column] == expected
