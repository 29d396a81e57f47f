"""Which slides, labels and corrections training takes."""

import numpy as np
import pytest
import shapely

import napari_slide2pixel as s2p
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.review.corrections import Correction
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.runs.saved import SavedStudy
from napari_slide2pixel.runs.training_slides import require_learnable, with_corrections
from tests import fabricated


def test_a_corrected_slide_keeps_its_study_though_it_was_scored_without_the_manifest(tmp_path):
    study = SavedStudy(fabricated.write_outlined(tmp_path))
    for name in "ab":
        study.review.verdicts.add(Verdict(slide=name, verdict="lesion"))
    (tmp_path / "m.csv").write_text("slide,label,study\na.tif,1,S3\nb.tif,,S1\n")
    entries = read_manifest(tmp_path / "m.csv")
    (slide,), faults = with_corrections([], entries, [study], ["necrosis"], ["S3"])
    assert (slide.entry.path.name, slide.entry.study, slide.labels) == ("b.tif", "S1", (1,))
    assert faults == ["a is held out, so its corrections were not used."]


def test_a_later_correction_keeps_what_it_does_not_contradict():
    drawn, half = shapely.box(0, 0, 4, 4), shapely.box(0, 0, 2, 4)
    earlier = Correction(1, lesion=drawn, drawn=drawn)
    assert Correction().after(earlier).lesion.area == Correction(1).after(earlier).drawn.area == 16
    later = Correction(healthy=half).after(earlier)
    assert (later.label, later.lesion.area, later.healthy.area) == (1, 8, 8)
    assert Correction(0).after(earlier) == Correction(0)


@pytest.mark.parametrize(("too_few", "enough"), [((4, 4), (4, 5)), ((3, 6), (3, 7))])
def test_slides_too_few_to_beat_chance_are_refused_before_any_work(too_few, enough):
    require_learnable(np.repeat([[1], [0]], enough, axis=0).tolist(), ["necrosis"])
    with pytest.raises(s2p.Slide2PixelError, match="even a perfect result"):
        require_learnable(np.repeat([[1], [0]], too_few, axis=0).tolist(), ["necrosis"])
