"""What an export does with verdicts and outlines, also where a slide has a fault."""

from dataclasses import replace

import shapely

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.manifests.labels import label_column, labels_of
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.models.card import Lesion
from napari_slide2pixel.reports.figures import caption_of
from napari_slide2pixel.review.drawings import Drawings, Label
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.runs.saved import SavedStudy
from tests import fabricated


def exported(study, out):
    faults = {}
    s2p.export_results(study.results.path, out, overwrite=True, on_fault=faults.__setitem__)
    return faults


def test_a_verdict_replaces_the_old_label_however_its_column_is_spelled(tmp_path):
    lesion, scores = "single cell necrosis", fabricated.scores(1.0)
    card = fabricated.CARD.model_copy(update={"lesions": (Lesion(name=lesion),)})
    slide = fabricated.write_slide(tmp_path / "a.tif"), replace(scores, lesion=lesion)
    columns = {"Single_Cell_Necrosis": "0"}
    study = SavedStudy(fabricated.write_results(tmp_path / "results", [(*slide, columns)], card))
    study.review.verdicts.add(Verdict(slide="a", verdict="lesion"))
    exported(study, tmp_path / "out")
    entries = read_manifest(tmp_path / "out" / "verdicts-manifest.csv")
    assert labels_of(entries, None, label_column(entries, lesion, is_alone=True)) == [1]


def test_outlines_on_an_unscored_slide_are_exported_until_they_are_deleted(tmp_path):
    study, file = SavedStudy(fabricated.write_outlined(tmp_path)), tmp_path / "out/c.drawn.geojson"
    record, drawings = study.results.records["c"], Drawings(study.results.path)
    study.results.save(record.unscored("It is too coarse."))
    drawings.save(
        record.content_hash, label := Label(reader="R"), [Region(shapely.box(1, 2, 9, 8))]
    )
    assert "too coarse" in exported(study, file.parent)["c"]
    (region,) = s2p.read_annotations(file, s2p.open_slide(record.path)).regions
    assert region.geometry.bounds == (1, 2, 9, 8)
    drawings.save(record.content_hash, label, [])
    exported(study, file.parent)
    assert not file.exists()


def test_a_fault_in_one_lesion_keeps_no_other_from_the_export(tmp_path):
    study = SavedStudy(fabricated.write_two_lesions(tmp_path))
    (maps := study.results.explanations(study.results.records["a"])).mkdir()
    (maps / "0_0.npz").write_text("damaged")
    assert "for necrosis again" in exported(study, tmp_path / "out")["a"]
    assert (tmp_path / "out" / "a.steatosis.tiles.geojson").exists()


def test_a_figures_caption_names_the_lesion_that_was_not_seen(tmp_path):
    review = SavedStudy(fabricated.write_two_lesions(tmp_path)).review
    review.verdicts.add(Verdict(slide="b", verdict="no lesion"))
    (slide,) = (each for each in review.slides() if each.record.name == "b")
    assert caption_of(slide) == "Slide b, dose 1. Reader, on necrosis: no lesion."
