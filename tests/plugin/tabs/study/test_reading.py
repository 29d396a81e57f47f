"""Reading a whole study from the keyboard, and making its figures."""

import functools

import pandas as pd
import pytest
from PIL import Image
from qtpy.QtCore import Qt

import napari_slide2pixel as s2p
from napari_slide2pixel.plugin.tabs.study.widget import StudyWidget
from napari_slide2pixel.review.incidence import incidences
from napari_slide2pixel.runs import train_segmenter
from tests import fabricated, making


@pytest.fixture
def twelve(user, tmp_path):
    user.open_results(results := fabricated.write_twelve(tmp_path))
    sign_in(user, "Ann")
    return results


def sign_in(user, name):
    user.click_into(field := user.study.reader_edit.native)
    user.type_into(field, name)


def read_by_keys(user, has_lesion):
    """Read all slides as Ann, and the first again as Bo, who disagrees. Return that slide."""
    study = user.study
    for _ in study.table.slides.rows:
        user.keys("j")
        user.keys(*("y2" if has_lesion(study.table.slide.record) else "0"))
    count = len(study.table.slides.rows)
    assert study.lists.tabText(0) == f"Slides: {count} of {count} read"
    sign_in(user, "Bo")
    user.keys("j", "0")
    assert study.lists.tabText(0) == f"Slides: 1 of {count} read"
    assert "lesion, mild (Ann); no lesion (Bo)" in study.verdict.signature.text()
    assert f"1 of {count} slides: disputed." in study.warning.text()
    return study.table.name


def test_a_study_is_read_by_keys_and_a_second_reader_disagrees(user, twelve):
    study = user.study
    assert read_by_keys(user, lambda record: record.foci) == "11"
    assert study.verdict.facts.text() == "animal A11, M, liver"
    study.pages.setCurrentWidget(study.incidence)
    assert study.incidence.summary.text().startswith("Incidence rises with dose: p = 0.034;")
    user.keys("3", "a", "f", *"fat", Qt.Key.Key_Return, "1")
    assert study.table.slide.verdict_text == "lesion, moderate, disputed"
    assert "fat: no lesion (Ann); lesion, minimal (Bo)" in study.verdict.signature.text()
    user.keys("a", "j")
    assert study.verdict.finding_field.term == ""
    necrosis, fat = incidences(study.study.review.slides())
    assert necrosis.table()["High"][["mild", "moderate"]].tolist() == [2, 1]
    assert (fat.table()["High"]["minimal"], fat.readers) == (1, ["Ann", "Bo (agreed)"])

    tomorrow = StudyWidget(user.viewer)
    user.qtbot.addWidget(tomorrow)
    tomorrow.recent.buttons[0].click()
    user.wait(lambda: tomorrow.table.name == "10" and not tomorrow.slides.job.is_busy)


def test_the_gallery_leads_to_foci_that_keys_confirm_and_dismiss(user, twelve):
    gallery = user.study.gallery

    def captions():
        user.wait(lambda: not gallery.job.is_busy)
        return [gallery.list.item(row).text() for row in range(gallery.list.count())]

    user.keys("g")
    assert [text.split()[::2] for text in captions()[:3]] == [["Control", "typical"]] * 3
    assert [text.split("\n")[0] for text in captions()[3:]] == [
        *("High 11", "High 10", "High 09", "Low 07", "Low 07", "")
    ]
    user.keys("g", "k", "g", "r", *"fo", Qt.Key.Key_Return, "d")
    assert user.session.current.focus.outline.equals(fabricated.FOCI[0][0])
    assert captions()[3:5] == ["High 11\nconfirmed", "High 10\ndismissed"]
    saved = pd.read_csv(twelve / "dismissals.csv", keep_default_na=False)
    assert saved[["slide", "confirmed", "note"]].to_numpy().tolist() == [
        [11, True, ""],
        [10, False, "fold"],
    ]
    user.press(gallery.next_button)
    assert captions()[3] != "High 11\nconfirmed"

    user.study.blind_box.setChecked(True)
    assert captions() == []
    assert not user.study.fields.control_button.isEnabled()
    assert not user.study.figure.add_button.isEnabled()


def test_a_view_goes_into_the_report_and_a_control_opens_beside_it(user, twelve):
    user.keys("j", "4")
    user.study.pages.setCurrentWidget(panel := user.study.figure)
    assert (
        panel.caption.text()
        == "Slide 11, animal A11, dose High, M, liver. Finding: necrosis, marked."
    )
    for with_outlines in (True, False):
        panel.outlines_box.setChecked(with_outlines)
        user.press(panel.add_button)
        user.wait(lambda: not panel.job.is_busy)
    outlined, plain = (Image.open(twelve / "figures" / f"00{n}.png") for n in (1, 2))
    assert (outlined.width, round(outlined.info["dpi"][0])) == (1950, 300)
    has_green = [
        (0, 200, 83, 255) in {c for _, c in own.getcolors(2**24)} for own in (outlined, plain)
    ]
    assert has_green == [True, False]
    assert s2p.report_study(twelve, leading=0).read_text("utf-8").count('class="figure"') == 2
    user.keys("b")
    user.wait(lambda: user.canvas.beside.is_open)
    assert panel.job.message.text().startswith("Saved")
    user.keys("j")
    user.wait(lambda: not panel.job.message.text())


def test_a_segmenter_is_trained_from_the_train_tab(user, manifest, tmp_path, monkeypatch):
    quick = functools.partial(
        train_segmenter.train_segmenter, epochs=1, crop=64, tile_size=making.TILE
    )
    monkeypatch.setattr(train_segmenter, "train_segmenter", quick)
    user.go_to(user.train)
    user.choose(user.train.manifest_button, manifest, user.train.job)
    user.train.head_box.value = "segmenter"
    user.type_into(user.train.out_edit.line_edit.native, tmp_path / "segmenter")
    user.press(user.train.train_button)
    user.wait(lambda: not user.train.job.is_busy)
    assert "Necrosis: overlap (Dice)" in user.train.summary.text()
    assert s2p.load_segmenter(tmp_path / "segmenter").card.classes[1] == "Necrosis"


@pytest.mark.slow
@making.needs_shared
def test_the_colon_studys_held_out_slides_are_read_by_keys(user, tmp_path):
    table = pd.read_csv(manifest := making.build_colon_study(tmp_path), dtype=str)
    held = ["S07", "S08", "S09"]
    s2p.train_model(manifest, tmp_path / "model", lesion="tumor", hold_out=held)
    table[table["study"].isin(held)].to_csv(tmp_path / "held.csv", index=False)
    s2p.score_study(tmp_path / "held.csv", s2p.load_model(tmp_path / "model"), tmp_path / "results")
    read_the_colon_study(user, tmp_path / "results")


def read_the_colon_study(user, results):
    user.open_results(results)
    sign_in(user, "Ann")
    read_by_keys(user, lambda record: record.cell("label") == "1")
    trends = [
        each.tests["incidence"][0].p_value for each in incidences(user.study.study.review.slides())
    ]
    assert trends == pytest.approx([17 / 495] * 3)
