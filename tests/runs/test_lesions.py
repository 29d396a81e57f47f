"""Several lesions in one model, and learning from a reader's corrections."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Region
from napari_slide2pixel.demo.liver import blob
from napari_slide2pixel.encoders.runtimes.onnx_engine import OnnxEngine
from napari_slide2pixel.manifests.labels import label_column, labels_of
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.results.earlier import earlier_results
from napari_slide2pixel.review.corrections import corrections_in
from napari_slide2pixel.review.drawings import Drawings, Label
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.runs.saved import SavedStudy
from tests import fabricated, making
from tests.making import TILE


def both_lesions(seed, necrosis, infiltrate):
    """Return a slide with either lesion in one of its halves, and where they are."""
    rng = np.random.default_rng(seed)
    xs = rng.permutation([0.5 * TILE, 2.5 * TILE])
    dead, dense = (blob(rng, x, (rng.integers(2) + 0.5) * TILE, 48) for x in xs)
    pixels = making.liver(3 * TILE, 2 * TILE, [dead] * necrosis, seed=seed)
    return making.with_infiltrate(pixels, *[dense] * infiltrate, seed=seed), dead, dense


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model of two lesions that mostly come together. A third is in too few slides."""
    folder, lines = tmp_path_factory.mktemp("two"), ["slide,Necrosis,infiltrate,cyst"]
    for n, has in enumerate([(0, 0)] * 8 + [(1, 1)] * 8 + [(1, 0), (0, 1)] * 3):
        making.write_slide(folder / f"{n}.tif", both_lesions(n, *has)[0])
        lines.append(f"{n}.tif,{has[0]},{'NA' if n == 9 else has[1]},{int(n == 3)}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    lesions = ["necrosis", "cyst", "Infiltrate"]
    metrics = s2p.train_model(
        folder / "manifest.csv",
        folder / "model",
        lesion=lesions,
        tile_size=TILE,
        encoder=making.SMALL_ENCODER,
    )
    return s2p.load_model(folder / "model"), metrics


def test_an_unknown_label_and_an_unlearned_lesion_concern_no_other(trained):
    model, metrics = trained
    assert model.card.lesion_names == ("necrosis", "Infiltrate")
    assert "1 slides with the lesion" in metrics.not_learned["cyst"]
    assert [own.pooled.found[1] for own in metrics.by_lesion()] == [11, 10]


def test_one_pass_outlines_each_lesion_and_not_the_other(trained, tmp_path, monkeypatch):
    pixels, *truths = both_lesions(99, 1, 1)
    slide, seen = s2p.open_slide(making.write_slide(tmp_path / "a.tif", pixels)), []
    features = OnnxEngine.features
    monkeypatch.setattr(OnnxEngine, "features", lambda e, t: seen.extend(t) or features(e, t))
    found = s2p.score_lesions(slide, trained[0])
    assert len(seen) == 6
    for scores, own, other in zip(found.values(), truths, truths[::-1], strict=True):
        outline = shapely.union_all([focus.outline for focus in scores.foci.found])
        assert 2 * (outline & own).area / (outline.area + own.area) > 0.6
        assert (outline & other).area < 0.05 * other.area
        model = trained[0].for_lesion(scores.lesion.upper())
        explained = s2p.explain_tile(slide, model, *scores.top(1)[0][:2])
        assert explained.score == pytest.approx(scores.slide_score, abs=1e-4)


def test_the_command_ranks_reports_and_exports_each_lesion(trained, tmp_path, run):
    for name, has in {"dead": (1, 0), "dense": (0, 1)}.items():
        making.write_slide(tmp_path / "new" / f"{name}.tif", both_lesions(50, *has)[0])
    s2p.pack_model(trained[0], tmp_path / "model.s2p")
    out = tmp_path / "out"
    status, printed = run(
        "score", tmp_path / "new", "--model", tmp_path / "model.s2p", "-o", out, "--leading", 1
    )
    assert (status, "== Infiltrate ==" in printed) == (0, True)
    assert pd.read_csv(out / "ranking.csv")[
        ["lesion", "rank", "slide", "call"]
    ].values.tolist() == [
        ["necrosis", 1, "dead", "suspected"],
        ["necrosis", 2, "dense", "not found"],
        ["Infiltrate", 1, "dense", "suspected"],
        ["Infiltrate", 2, "dead", "not found"],
    ]
    assert 'href="report-2.html">Infiltrate</a>, suspected on 1' in (out / "report.html").read_text(
        "utf-8"
    )
    assert run("export", out, "-o", tmp_path / "one", "--lesion", "infiltrate")[0] == 0
    assert sorted(file.name for file in (tmp_path / "one").glob("dense*")) == [
        "dense.infiltrate.tiles.geojson",
        "dense.outlines.geojson",
    ]


def test_dismissals_and_verdicts_belong_to_one_lesion(tmp_path):
    study = SavedStudy(fabricated.write_two_lesions(tmp_path))
    fatty = study.for_lesion("Steatosis")
    fatty.review.dismiss("a", fatty.results.scores("a").foci.found[0].peak, "R")
    study.review.verdicts.add(Verdict(slide="b", reader="R", verdict="no lesion"))
    ranking = pd.read_csv(study.results.path / "ranking.csv").set_index(["lesion", "slide"])
    assert ranking["foci"].tolist() == [1, 0, 0, 2, 0, 0]
    assert ranking.loc[("steatosis", "a"), "dismissed_foci"] == 1
    assert [slide.verdict for slide in fatty.review.slides()] == [None] * 3

    s2p.export_results(study.results.path, out := tmp_path / "exported")
    classes = [s2p.read_annotations(out / f"{name}.outlines.geojson").classes for name in "ab"]
    assert classes == [["necrosis"], ["steatosis"]]
    entries = read_manifest(out / "verdicts-manifest.csv")
    assert labels_of(entries, None, "necrosis") == [None, 0, None]
    assert labels_of(entries, None, "steatosis") == [None] * 3


def test_a_lesion_needs_its_own_column_unless_it_is_alone(tmp_path):
    (tmp_path / "m.csv").write_text("slide;label;Fatty change;lesion\na.svs;1;0;some words\n")
    entries = read_manifest(tmp_path / "m.csv")
    names = ("fatty_change", "necrosis", "lesion")
    assert [label_column(entries, name) for name in names] == ["Fatty change", "label", "label"]
    with pytest.raises(s2p.Slide2PixelError, match="no column named necrosis"):
        s2p.train_model(tmp_path / "m.csv", tmp_path / "model", lesion=names[:2])


def draw(study, name, *regions):
    content = study.results.records[name].content_hash
    Drawings(study.results.path).save(content, Label(reader="R"), regions)


@pytest.mark.parametrize(("width", "healthy"), [(40, 40 * 80 + 40 * 40), (8, 40 * 40)])
def test_what_is_left_out_of_a_redrawn_focus_is_healthy_but_not_beside_an_example(
    tmp_path, width, healthy
):
    study, notes = SavedStudy(fabricated.write_outlined(tmp_path)), []
    for name, is_artefact in (("a", True), ("b", False)):
        peak = study.results.scores(name).foci.found[-1].peak
        study.review.dismiss(name, peak, "R", dismissed=is_artefact, confirmed=not is_artefact)
    drawn = shapely.box(150, 20, 150 + width, 100)
    draw(study, "a", Region(drawn), Region(shapely.box(0, 100, 20, 120), "Fibrosis"))
    study.review.verdicts.add(Verdict(slide="c", reader="R", verdict="no lesion"))
    found = {r.name: own for r, (own,) in corrections_in(study.review, ["necrosis"], notes.append)}
    assert {
        name: (own.label, own.lesion.area, own.healthy.area) for name, own in found.items()
    } == {
        "a": (1, width * 80, healthy),
        "b": (1, 40 * 40, 0),
        "c": (0, 0, 0),
    }
    assert "Fibrosis were not used" in notes[0]


def test_corrections_give_a_new_model_that_takes_over_the_study(
    cell_model_folder, manifest, slide_path, tmp_path, run
):
    old, out = shutil.copytree(cell_model_folder, tmp_path / "model"), tmp_path / "results"
    card = json.loads((old / "model.json").read_text())
    (old / "model.json").write_text(json.dumps(card | {"seed": 7}))
    slides = [slide_path, *(manifest.parent / f"slides/{n:05d}.tif" for n in (0, 6, 7, 8, 9))]
    before = s2p.score_study(slides, s2p.load_model(old), out).set_index("slide")
    status, printed = run("train", "--corrections", out)
    assert (status, "holds no verdict" in printed) == (1, True)

    study = SavedStudy(out)
    study.review.verdicts.add(Verdict(slide="00000", reader="R", verdict="no lesion"))
    for name in ("unseen", "00006", "00007", "00008", "00009"):
        outline = study.results.scores(name).foci.found[0].outline
        draw(study, name, Region(shapely.affinity.scale(outline, 0.6, 0.6), "Necrosis"))
    status, printed = run("train", "--corrections", out)
    assert (status, "On the same 35 test slides" in printed) == (0, True)
    new = s2p.load_model(tmp_path / "model-improved")
    assert "unseen" in [slide.name for slide in new.card.slides]
    assert json.loads((old / "model.json").read_text())["improves"] == []
    assert run("train", "--corrections", out, "--head", "linear", "-o", tmp_path / "tiles")[0] == 0
    for own in (new.card, s2p.load_model(tmp_path / "tiles").card):
        assert (own.seed, own.tile_size) == (7, TILE)

    after = s2p.score_study(slides, new, out).set_index("slide")
    assert 0 < after["lesion_mm2"].sum() < 0.9 * before["lesion_mm2"].sum()
    study = SavedStudy(out)
    assert str(study.review.slides()[-1].verdict) == "no lesion"
    assert len(corrections_in(study.review, ["necrosis"], print)) == 6
    (kept,) = earlier_results(study.results)
    assert kept.scores("unseen").lesion_mm2 == before.loc["unseen", "lesion_mm2"]
    with pytest.raises(s2p.Slide2PixelError, match="another model"):
        s2p.score_study(slides, s2p.load_model(old), out)
