"""The call in the window: what was not examined, the controls, and comparing with no model."""

import dataclasses

import numpy as np
import shapely
from qtpy.QtCore import Qt

from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.tabs.study.rows import CALL, SLIDE
from napari_slide2pixel.tissue.coverage import Coverage, LeftOut
from tests import fabricated, making


def write_flawed(folder):
    """Write the results of a slide with no focus, a blurred quarter and a folded eighth."""
    reasons = np.zeros((8, 16), np.uint8)
    reasons[:, 12:], reasons[:2, :8] = LeftOut.OUT_OF_FOCUS, LeftOut.FOLDED
    coverage = Coverage(0.625, False, reasons > 0, 16, reasons, 0.5)
    scores = dataclasses.replace(fabricated.outlined_scores([]), coverage=coverage)
    slides = [(fabricated.write_slide(folder / "a.tif"), scores, {})]
    return fabricated.write_results(folder / "results", slides, fabricated.CELL_CARD)


def test_patches_are_drawn_listed_and_stepped_through(user, tmp_path):
    user.open_results(write_flawed(tmp_path))
    user.click_row(0)
    reason = "Only 62% of the tissue was examined: 25% is out of focus, 12% is folded."
    assert user.column(CALL) == ["check"]
    assert user.study.verdict.message.text() == user.score.warning.text() == reason
    assert user.score.headline.text().endswith("check this slide by eye")
    assert len(user.canvas.current.overlays[Role.PATCHES].data) == 8
    table = user.score.patches
    rows = [[table.item(row, column).text() for column in (0, 1)] for row in (0, 1)]
    assert rows == [["out of focus", "0.0020"], ["folded", "0.0010"]]
    for centre, text in (((224, 64), "1 of 2 is out of focus"), ((64, 16), "2 of 2 is folded")):
        user.press_key("u")
        assert text in user.study.call.text()
        assert np.allclose(user.viewer.scene.camera.center[:0:-1], np.multiply(centre, 0.5), atol=1)
    assert table.currentRow() == 1


def test_a_blind_reader_is_not_told_the_call(user, tmp_path):
    user.study.blind_box.setChecked(True)
    user.open_results(write_flawed(tmp_path))
    user.click_row(0)
    rows = user.study.table.slides
    texts = [
        each.text() for each in (user.study.warning, user.study.call, user.study.verdict.message)
    ]
    assert [*texts, *user.column(CALL)] == [""] * 4
    assert "examined" not in rows.data(rows.index(0, SLIDE), Qt.ItemDataRole.ToolTipRole)
    assert rows.data(rows.index(0, SLIDE), Qt.ItemDataRole.BackgroundRole) is None


def test_suspected_controls_give_the_same_call_everywhere(user, tmp_path):
    slides = [
        (fabricated.write_slide(tmp_path / f"{n}.tif", seed=n), logit, {"dose": dose})
        for n, (logit, dose) in enumerate([(4, "5"), (3, "0"), (2, "5"), (1, "0"), (-2, "0")])
    ]
    user.open_results(fabricated.write_results(tmp_path / "results", slides))
    user.click_row(2)
    ranking = user.study.study.review.write_ranking()
    assert user.column(CALL) == ranking["call"].tolist() == ["suspected"] * 2 + ["check"] * 3
    assert "2 of 3 controls are suspected" in user.study.warning.text()
    assert user.score.headline.text() == "Slide score 0.88: check this slide by eye"
    for text in (user.study.call, user.score.lesion):
        assert "Its controls: 0.12 to 0.95 (3 slides)." in text.text()


def test_a_study_is_compared_with_its_controls_with_no_model(user, tmp_path):
    for n in range(4):
        pixels = making.liver(1024, 512, [shapely.Point(500, 256).buffer(220)] * (n == 3), seed=n)
        making.write_slide(tmp_path / f"{n}.tif", pixels)
    (tmp_path / "study.csv").write_text("slide,dose\n0.tif,0\n1.tif,0\n2.tif,0\n3.tif,50\n")
    user.go_to(user.study)
    user.choose(user.study.run.compare_button, tmp_path / "study.csv", user.study.run.job)
    user.press(user.study.run.start_button)
    user.wait(lambda: not user.study.run.job.is_busy)
    user.click_row(0)
    assert (user.column(SLIDE)[0], user.column(CALL)[0]) == ("3", "unlike\ncontrols")
    assert "No model was used" in user.study.caption.text()
    assert not user.explain.explain_button.isEnabled()
    assert (tmp_path / "study-compared" / "report.html").exists()
