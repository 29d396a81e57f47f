import html.parser
import json

import numpy as np
import pandas as pd
import pytest
import shapely
import zarr
from hypothesis import given
from hypothesis.extra.numpy import arrays
from matplotlib.contour import ContourSet

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.annotations.tracing import traced
from napari_slide2pixel.explaining.explanation import KINDS, Explanation, percentile_ranks
from napari_slide2pixel.geometry import Box, Tile
from napari_slide2pixel.manifests.labels import labels_of
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.reports.explained_slide import explained_slide
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.runs.saved import SavedStudy
from tests import fabricated
from tests.making import TILE


@given(arrays(bool, (6, 7)))
def test_a_traced_mask_holds_exactly_its_pixels(mask):
    area = traced(mask, Box(100, 200, 14, 12))
    assert area.is_valid
    assert np.array_equal(Annotations([Region(area)]).mask(100, 200, 14, 12, shape=(6, 7)), mask)


def test_scores_masks_and_maps_lie_on_their_tiles(run, slide, model, tmp_path):
    results, out = tmp_path / "results", tmp_path / "out"
    s2p.score_study(slide.path, model, results)
    assert run("explain", results, "--top", 1)[0] == 0
    assert run("export", results, "-o", out, "--map", "evidence", "--threshold", 0.8)[0] == 0
    assert "--overwrite" in run("export", results, "-o", out)[1]
    explanation = s2p.explain_tile(slide, model, 3 * TILE, TILE)

    tiles = json.loads((out / "unseen.tiles.geojson").read_text())["features"]
    top = max(tiles, key=lambda tile: tile["properties"]["measurements"]["score"])
    assert shapely.geometry.shape(top["geometry"]).bounds == (3 * TILE, TILE, 4 * TILE, 2 * TILE)
    assert top["properties"]["objectType"] == "tile"
    assert top["properties"]["classification"]["name"] == "necrosis suspected"
    masks = s2p.read_annotations(out / "unseen.masks.geojson", slide)
    assert np.array_equal(masks.mask(*explanation.tile.box), explanation.mask(0.8, "evidence"))
    maps = zarr.open_group(out / "unseen.attribution.ome.zarr", mode="r")["0"][:]
    assert maps.shape == (4, slide.height, slide.width)
    assert np.isfinite(maps).sum() == 4 * TILE**2
    assert maps[0, TILE : 2 * TILE, 3 * TILE : 4 * TILE] == pytest.approx(
        explanation.ranks(), abs=1e-4
    )


def test_verdicts_become_the_next_trainings_labels(results, tmp_path):
    log = SavedStudy(results).review.verdicts
    for name, finding in {"00000": "lesion", "00006": "no lesion", "00007": "unsure"}.items():
        log.add(Verdict(slide=name, verdict=finding))
    s2p.export_results(results, tmp_path / "out")
    entries = read_manifest(tmp_path / "out" / "verdicts-manifest.csv")
    labels = dict(zip((entry.path.stem for entry in entries), labels_of(entries), strict=True))
    assert {name: label for name, label in labels.items() if label is not None} == {
        "00000": 1,
        "00006": 0,
    }
    assert all(entry.path.exists() for entry in entries)
    assert pd.read_csv(tmp_path / "out" / "incidence.csv")["total"].sum() == 40


def test_the_report_is_self_contained_and_keeps_text_as_text(slide_path, model, tmp_path):
    (tmp_path / "cut.tif").write_bytes(b"II*")
    dose = "<script>$^$"
    (tmp_path / "m.csv").write_text(f"slide,dose,study\n{slide_path},{dose},$_$\ncut.tif,0,$_$\n")
    s2p.score_study(tmp_path / "m.csv", model, tmp_path / "results")
    tags, texts, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(s2p.report_study(tmp_path / "results").read_text(encoding="utf-8"))
    assert [own["src"][:15] for tag, own in tags if tag == "img"] == [
        "data:image/png;",
        "data:image/jpeg",
    ]
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert dose in texts
    assert "Not scored: 1 of 2 slides." in texts


def test_the_report_draws_hot_spots_only_on_a_suspected_tile(slide):
    ranks = percentile_ranks(np.arange(TILE**2, dtype=float).reshape(TILE, TILE))

    def outlines(score):
        explained = [Explanation(Tile(0, 0, TILE), score, dict.fromkeys(KINDS, ranks))]
        scores = fabricated.scores(0.0)
        figure = explained_slide(slide, fabricated.CARD, scores, explained, Annotations([]))
        return sum(
            isinstance(each, ContourSet) for axes in figure.axes for each in axes.collections
        )

    assert (outlines(0.49), outlines(0.5)) == (0, 2)
