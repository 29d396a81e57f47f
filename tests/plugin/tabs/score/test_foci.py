"""Going through a cell model's foci, and dismissing them."""

import pandas as pd
import pytest
import shapely
from qtpy.QtCore import Qt

from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.tabs.study.rows import AREA, FOCI, SHARE, SLIDE
from tests import fabricated
from tests.plugin.user import LEFT


def listed(user):
    table = user.score.foci.table
    return [[table.item(row, n).text() for n in range(3)] for row in range(table.rowCount())]


def test_the_key_steps_through_every_focus_and_past_a_dismissed_one(user, tmp_path):
    foci = [(shapely.box(20 * n + 5, 50, 20 * n + 15, 60), 12 - n) for n in range(11)]
    foci.append((shapely.box(5, 90, 250, 120), 0.5))
    slides = [(fabricated.write_slide(tmp_path / "a.tif"), fabricated.outlined_scores(foci), {})]
    user.open_results(fabricated.write_results(tmp_path / "r", slides, fabricated.CELL_CARD))
    user.click_row(0)
    state, canvas = user.session.current, user.canvas
    for outline, _ in [*foci, foci[0]]:
        user.press_key("n")
        x, y, width, height = canvas.navigation.in_view(canvas.current)
        assert state.focus.outline.equals(outline)
        assert shapely.box(x, y, x + width, y + height).contains(outline)
        assert state.result.score_of[state.selected] >= state.focus.score

    user.click_slide(50, 55)
    assert user.score.foci.table.currentRow() == 2
    user.go_to(user.score)
    table = user.score.foci.table
    user.qtbot.mouseClick(
        table.viewport(), LEFT, pos=table.visualItemRect(table.item(1, 0)).center()
    )
    user.qtbot.keyClick(table, "n")
    assert state.focus.outline.equals(foci[2][0])
    user.press(user.score.foci.dismiss_button)
    assert "Type your name" in user.score.foci.message.text()
    assert not state.result.dismissed
    user.session.reading.change("Ann", blind=False)
    user.press(user.score.foci.dismiss_button)
    user.press_key("n")
    assert state.focus.outline.equals(foci[3][0])
    user.press_key("n", Qt.KeyboardModifier.ShiftModifier)
    assert state.focus.outline.equals(foci[1][0])


def test_a_dismissal_changes_all_figures_at_once_is_saved_and_can_be_undone(user, tmp_path):
    def shown():
        user.wait(lambda: user.metrics.whole_slide.agreement)
        row, view = user.column(SLIDE).index("a"), user.canvas.current
        return (
            user.score.lesion.text().splitlines()[0],
            (user.column(AREA)[row], user.column(FOCI)[row], row),
            (view.overlays[Role.SCORES].data > 127).tolist(),
            len(view.overlays[Role.OUTLINES].data),
            user.metrics.whole_slide.agreement.dice,
        )

    user.session.reading.change("Ann", blind=False)
    user.open_results(results := fabricated.write_outlined(tmp_path))
    user.click_row(0)
    assert user.study.table.isColumnHidden(SHARE)
    assert listed(user) == [["1", "0.0016", "0.95"], ["2", "0.00040", "0.73"]]
    whole = "2 foci, 0.0020 mm²: 24.4% of the examined tissue."
    before = (whole, ("0.0020", "2", 0), [[True, True]], 8, pytest.approx(2 * 3200 / 14400))
    assert shown() == before

    user.go_to(user.score)
    user.press(user.score.foci.dismiss_button)
    rest = "1 focus, 0.00040 mm²: 4.9% of the examined tissue."
    after = (rest, ("0.00040", "1", 1), [[True, False]], 4, 0)
    assert shown() == after
    assert user.score.headline.text() == "Slide score 0.73: necrosis suspected"
    assert pd.read_csv(results / "dismissals.csv")["reader"].tolist() == ["Ann"]

    user.go_to(user.study)
    user.click_row(2)
    assert user.score.headline.text().endswith("no necrosis found in 100% of the tissue")
    assert user.score.foci.isHidden()
    user.click_row(1)
    assert (shown(), listed(user)[0][0]) == (after, "1, dismissed")
    user.click_slide(190, 60)
    assert user.study.focus.dismiss_button.text() == "Restore focus (D)"
    user.press(user.study.focus.dismiss_button)
    assert shown() == before


def test_a_blind_reader_sees_no_outline_area_or_count(user, tmp_path):
    user.session.reading.change("Ann", blind=True)
    user.open_results(fabricated.write_outlined(tmp_path))
    user.click_row(user.column(SLIDE).index("a"))
    assert not any(user.column(AREA) + user.column(FOCI))
    assert not user.canvas.current.overlays
    user.give_verdict("no lesion", "Ann")
    assert Role.OUTLINES in user.canvas.current.overlays
