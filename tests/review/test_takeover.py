"""A reader's work, after an improved model has taken a results folder over."""

import pytest
import shapely

import napari_slide2pixel as s2p
from napari_slide2pixel.results.earlier import set_scores_aside
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.corrections import corrections_in
from napari_slide2pixel.review.opinions import Verdict, counted_on, opinions_of
from napari_slide2pixel.runs.saved import SavedStudy
from tests import fabricated


def taken_over(study, foci):
    """Return the study after another model, of necrosis alone, has found `foci` on slide a."""
    path, record = study.results.path, study.results.records["a"]
    changes = {"lesions": ("necrosis",), "is_improved": True, "model_sha256": "1"}
    run, scores = study.results.run.model_copy(update=changes), fabricated.outlined_scores(foci)
    for _ in range(2):  # the second is a resumed run
        with ResultsFolder.writing(path, run, set_scores_aside) as results:
            results.save(
                record.model_copy(update={"other_lesions": (), **scores.figures}), [scores]
            )
    return SavedStudy(path)


def test_a_focus_that_has_grown_is_judged_anew_and_the_later_word_counts(tmp_path):
    old = SavedStudy(fabricated.write_outlined(tmp_path))
    record, peak = old.results.records["a"], old.results.scores("a").foci.found[0].peak
    old.review.dismiss("a", peak, "R", dismissed=False, confirmed=True)
    assert old.review.judgements(record)[peak].confirmed
    maps = old.results.explanations(record)

    new = taken_over(old, [(grown := shapely.box(140, 10, 240, 110), 3)])
    record = new.results.records["a"]
    assert new.results.scores("a").foci.found[0].peak == peak
    assert new.review.judgements(record) == {}
    assert new.results.explanations(record) != maps
    new.review.dismiss("a", peak, "R")
    ((_, (correction,)),) = corrections_in(new.review, ["necrosis"], print)
    assert (correction.label, correction.lesion.area) == (None, 0)
    assert correction.healthy.equals(grown)


def test_a_lesion_that_the_new_model_lacks_stays_unread(tmp_path):
    old = SavedStudy(fabricated.write_two_lesions(tmp_path))
    old.review.verdicts.add(Verdict(slide="a", reader="R", verdict="lesion"))
    (earlier,) = taken_over(old, []).results.earlier
    (earlier / "run.json").write_text("damaged")  # the present study does not depend on it
    (slide,) = (each for each in SavedStudy(old.results.path).review.slides() if each.verdict)
    assert counted_on(slide.opinions, "steatosis") is None
    assert counted_on(slide.opinions, "fibrosis").verdict == "no lesion"


def test_a_verdict_that_names_no_lesion_is_of_the_first_models():
    entries = [("R", Verdict(slide="a", reader="R", verdict="lesion"))]
    found = opinions_of(entries, ["R"], ["steatosis", "necrosis"], ["necrosis"], None)
    assert (found["steatosis"].counted, found["necrosis"].counted.verdict) == (None, "lesion")


def test_only_a_typed_pixel_size_is_used_for_scoring_again(tmp_path):
    study = SavedStudy(fabricated.write_outlined(tmp_path))
    assert study.typed_mpp() is None
    first, *others = study.results.ranked()
    study.results.save(first.model_copy(update={"mpp": 0.25}))
    with pytest.raises(s2p.Slide2PixelError, match="typed pixel size"):
        study.typed_mpp()
    for record in others:
        study.results.save(record.model_copy(update={"mpp": 0.25}))
    assert study.typed_mpp() == 0.25
