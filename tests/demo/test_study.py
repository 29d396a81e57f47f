import numpy as np
import pytest

import napari_slide2pixel as s2p
from napari_slide2pixel.demo import study
from napari_slide2pixel.manifests.labels import labels_of
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.progress import no_progress


def test_labels_and_outlines_match_what_is_drawn_and_a_second_run_draws_nothing(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(study, "_TRAINING", study._TRAINING[1:5])
    monkeypatch.setattr(study, "SAMPLE", study._TRAINING[-1])
    monkeypatch.setattr(study, "_UNSEEN", [study.SAMPLE])
    demo = study.Demo.at(tmp_path)
    study.draw_study(demo, no_progress)
    entries = read_manifest(demo.manifest)
    assert labels_of(entries) == [int(bool(e.annotations)) for e in entries] == [0, 0, 1, 1]

    slide = s2p.open_slide(entries[2].path)
    whole = (0, 0, slide.width, slide.height)
    green, inside = slide.read(*whole)[..., 1], s2p.read_annotations(entries[2].annotations)
    assert np.median(green[inside.mask(*whole)]) > np.median(green) + 15

    monkeypatch.delattr(study, "draw_liver")
    study.draw_study(demo, no_progress)


def test_the_folder_of_an_earlier_demo_is_not_mixed_with_this_one(tmp_path):
    (tmp_path / "SYNTHETIC.txt").write_text("`slide2pixel demo` drew these slides.")
    with pytest.raises(s2p.Slide2PixelError, match="holds an earlier demo"):
        study.draw_study(study.Demo.at(tmp_path), no_progress)
