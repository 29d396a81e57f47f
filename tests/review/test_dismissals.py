"""Dismissing a cell model's foci, and what follows in the ranking, the exports and the report."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
import zarr
from matplotlib.collections import LineCollection

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Annotations
from napari_slide2pixel.demo.liver import blob
from napari_slide2pixel.explaining.store import load_explanations
from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.reports.outlined_slide import outlined_slide
from napari_slide2pixel.results.foci import Focus
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.dismissals import Dismissal
from napari_slide2pixel.review.verdicts import Review
from tests import making
from tests.making import TILE

FIGURES = ["call", "score", "lesion_mm2", "lesion_share", "foci", "largest_focus_mm2"]


@pytest.fixture(scope="module")
def original(cell_model, tmp_path_factory):
    """The results of a slide with two foci, and of a healthy one."""
    folder, rng = tmp_path_factory.mktemp("foci"), np.random.default_rng(0)
    foci = [blob(rng, 0.5 * TILE, TILE / 2, 46), blob(rng, 4.5 * TILE, TILE / 2, 40)]
    making.write_slide(folder / "scans/two.tif", making.liver(5 * TILE, TILE, foci, seed=71))
    making.write_slide(folder / "scans/none.tif", making.liver(2 * TILE, TILE, seed=72))
    s2p.score_study(folder / "scans", cell_model, folder / "results")
    s2p.explain_study(folder / "results", top=2)
    return folder / "results"


@pytest.fixture
def review(original, tmp_path):
    return Review(ResultsFolder(shutil.copytree(original, tmp_path / "results")))


def foci_of(review):
    return review.results.scores("two").foci.found


def ranked(review):
    return pd.read_csv(review.results.path / "ranking.csv", index_col="slide").loc["two"]


def features(path):
    return json.loads(path.read_text())["features"]


def test_the_ranking_follows_dismissal_and_undo_in_the_viewer_and_in_the_sheet(review):
    (first, second), before = foci_of(review), ranked(review)
    review.dismiss("two", first.peak, "R")
    row = ranked(review)
    share = before["lesion_share"] * second.mm2 / (first.mm2 + second.mm2)
    assert row[FIGURES].tolist() == pytest.approx(
        ["suspected", second.score, second.mm2, share, 1, second.mm2]
    )
    review.dismiss("two", second.peak, "R")
    row = ranked(review)
    assert row[FIGURES].drop("score").tolist() == ["not found", 0, 0, 0, 0]
    assert (row["dismissed_foci"], row["model_score"]) == (2, before["score"])

    review.dismiss("two", first.peak, "R", dismissed=False)
    assert ranked(review)["lesion_mm2"] == pytest.approx(first.mm2)
    sheet = pd.read_csv(review.dismissals.path)
    sheet.loc[1, "dismissed"] = False
    sheet.to_csv(review.dismissals.path, index=False)
    assert not Review(ResultsFolder(review.results.path)).fault
    assert ranked(review).equals(before)


def test_a_ranking_that_cannot_be_written_catches_up(review, monkeypatch):
    def held(path, table):
        raise s2p.Slide2PixelError("It is open.")

    with monkeypatch.context() as patch:
        patch.setattr("napari_slide2pixel.review.verdicts.write_table", held)
        review.dismiss("two", foci_of(review)[0].peak, "R")
    assert "ranking.csv is open" in review.fault
    review.refresh()
    assert (review.fault, ranked(review)["foci"]) == ("", 1)


@pytest.mark.usefixtures("empty_cache")
def test_a_dismissal_survives_scoring_again(review, original, cell_model):
    first, second = foci_of(review)
    review.dismiss("two", first.peak, "R")
    ranking = s2p.score_study(
        original.parent / "scans", cell_model, review.results.path, exact=True
    )
    assert ranking.loc[0, ["foci", "lesion_mm2"]].tolist() == pytest.approx([1, second.mm2], 1e-3)


def test_a_dismissal_stays_with_its_focus_and_passes_to_no_other():
    seen = Focus(shapely.box(0, 0, 100, 100), 1.0, Tile(16, 16, 16), {})
    twin = Focus(shapely.box(120, 0, 220, 100), 1.0, Tile(128, 16, 16), {})
    entry = Dismissal(
        slide="a", x=16, y=16, size=16, dismissed=True, model_score=1, new_score=0, focus_mm2=1
    )
    peak_moved = replace(seen, peak=Tile(64, 64, 16), mm2=1.01)
    merged = replace(seen, outline=shapely.box(0, 0, 220, 100), mm2=2.2)
    assert entry.focus_among([twin, peak_moved]) is peak_moved
    assert entry.focus_among([twin]) is None
    assert entry.focus_among([merged]) is None


def test_only_foci_are_explained_and_their_peaks_first(review):
    records = review.results.records
    explained = load_explanations(review.results.explanations(records["two"]))
    assert explained.keys() == {(0, 0, TILE), (4 * TILE, 0, TILE)}
    assert not load_explanations(review.results.explanations(records["none"]))


def test_foci_go_to_qupath_measured_and_in_its_frame(review, tmp_path):
    results, out = review.results, tmp_path / "out"
    results.save(results.records["two"].model_copy(update={"bounds": Box(7, 3, 633, 125)}))
    s2p.export_results(results.path, out)
    assert features(out / "none.outlines.geojson") == []
    for feature, focus in zip(features(out / "two.outlines.geojson"), foci_of(review), strict=True):
        outline, stated = shapely.geometry.shape(feature["geometry"]), feature["properties"]
        assert outline.bounds == pytest.approx(np.subtract(focus.outline.bounds, (7, 3, 7, 3)))
        assert (stated["objectType"], stated["classification"]["name"]) == (
            "annotation",
            "necrosis",
        )
        assert stated["measurements"] == pytest.approx(
            {"area mm2": outline.area * 0.0005**2, "score": focus.score}
        )


def test_no_export_shows_a_dismissed_focus(review, tmp_path):
    out, (left, right) = tmp_path / "out", sorted(foci_of(review), key=lambda focus: focus.peak)
    review.dismiss("two", left.peak, "R")
    s2p.export_results(review.results.path, out)
    for ending in ("outlines", "masks"):
        (feature,) = features(out / f"two.{ending}.geojson")
        assert shapely.geometry.shape(feature["geometry"]).bounds[0] > 3 * TILE
    tiles = [tile["properties"] for tile in features(out / "two.tiles.geojson")]
    assert [tiles[n]["classification"]["name"] for n in (0, 4)] == [
        "no necrosis found",
        "necrosis suspected",
    ]
    maps = zarr.open_group(out / "two.attribution.ome.zarr", mode="r")["0"][0]
    assert np.flatnonzero(np.isfinite(maps[0])).tolist() == list(range(4 * TILE, 5 * TILE))

    review.dismiss("two", right.peak, "R")
    written = s2p.export_results(review.results.path, out, overwrite=True)
    assert set(written) == set(out.iterdir())
    assert {path.name.partition(".")[2] for path in written} == {
        "tiles.geojson",
        "outlines.geojson",
    }
    assert features(out / "two.outlines.geojson") == []


def test_the_report_and_the_terminal_give_the_foci_that_are_left(run, review, original, cell_model):
    first, second = foci_of(review)
    review.dismiss("two", first.peak, "R")
    scans, results = original.parent / "scans", review.results.path
    status, printed = run("score", scans, "--model", cell_model.folder, "-o", results)
    area, rows = f"{second.mm2:.2g}", [line.split() for line in printed.splitlines()]
    (row,) = (row for row in rows if row[:3] == ["1", "two", "suspected"])
    assert (status, float(row[4]), row[6]) == (0, float(area), "1")
    page = (results / "report.html").read_text(encoding="utf-8")
    assert f"{row[4]} mm² in 1 focus" in page
    assert page.count("data:image/jpeg") == 2


def test_the_picture_holds_the_outlines_and_no_tint(review, original):
    slide, scores = s2p.open_slide(original.parent / "scans/two.tif"), review.results.scores("two")
    record = review.results.records["two"]
    overview = outlined_slide(record, slide, scores, Annotations([]), None).axes[0]
    assert {type(each) for each in overview.collections} == {LineCollection}
    rings = [ring for each in overview.collections for ring in each.get_segments()]
    area = sum(shapely.Polygon(ring).area for ring in rings)
    assert area * 0.0005**2 == pytest.approx(scores.lesion_mm2)
