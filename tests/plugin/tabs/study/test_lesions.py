import shutil

import numpy as np

import napari_slide2pixel as s2p
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.tabs.study.rows import SLIDE
from napari_slide2pixel.results.earlier import earlier_results
from napari_slide2pixel.review.corrections import corrections_in
from napari_slide2pixel.runs.saved import SavedStudy
from tests import fabricated


def colour_of(user, role):
    return np.round(255 * user.canvas.current.overlays[role].edge_color[0, :3]).tolist()


def test_one_choice_of_lesion_holds_in_every_tab_and_for_all_that_is_entered(user, tmp_path):
    user.open_results(results := fabricated.write_two_lesions(tmp_path))
    user.click_row(0)
    assert "also suspects steatosis on 2 slides" in user.study.warning.text()
    assert "Also: steatosis suspected" in user.score.headline.text()
    green, yellow = colour_of(user, Role.OUTLINES), colour_of(user, Role.OTHER_LESIONS)

    user.study.lesion_box.box.setCurrentText("steatosis")
    assert user.column(SLIDE) == ["b", "a", "c"]
    assert user.study.table.name == "a"
    assert user.explain.lesion_box.box.currentText() == "steatosis"
    assert (colour_of(user, Role.OUTLINES), colour_of(user, Role.OTHER_LESIONS)) == (yellow, green)
    user.give_verdict("lesion")
    user.press(user.study.focus.dismiss_button)
    user.draw_box(100, 10, 140, 50)
    user.canvas.autosave.save()

    review = SavedStudy(results).review
    ((record, (dead, fatty)),) = corrections_in(review, ["necrosis", "steatosis"], print)
    assert (record.name, bool(dead), fatty.label, fatty.healthy.area) == ("a", False, 1, 40 * 40)
    assert np.allclose(fatty.drawn.bounds, (100, 10, 140, 50), atol=2)


def test_the_model_is_improved_and_the_study_scored_again(
    user, manifest, cell_model_folder, tmp_path
):
    model = shutil.copytree(cell_model_folder, tmp_path / "model")
    rows = [f"{manifest.parent}/slides/{n:05d}.tif,{n}" for n in (0, 6)]
    (tmp_path / "two.csv").write_text("\n".join(["slide,dose", *rows]))
    s2p.score_study(tmp_path / "two.csv", s2p.load_model(model), tmp_path / "results")
    user.study.show_study(SavedStudy(tmp_path / "results"))
    user.go_to(user.study)
    user.click_row(0)
    user.give_verdict("lesion")
    user.press(user.study.focus.confirm_button)
    outputs, name = user.study.outputs, user.study.table.name
    user.press(outputs.improve_button)
    user.wait(lambda: not outputs.training.is_busy)
    assert "On the same 39 test slides" in outputs.comparison.text()

    user.press(outputs.rescore_button)
    user.wait(lambda: not user.study.run.job.is_busy)
    study = user.study.study
    assert study.model_folder == model.with_name("model-improved")
    assert all(slide.rank and slide.record.cell("dose") for slide in user.study.table.slides.all)
    assert [slide.record.name for slide in study.review.slides() if slide.verdict] == [name]
    assert len(earlier_results(study.results)[0].records) == 2
