import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest

import napari_slide2pixel as s2p
from napari_slide2pixel.results.folder import ResultsFolder
from tests import making


def test_a_manifest_is_ranked_with_its_columns(manifest, model, tmp_path):
    s2p.score_study(manifest, model, tmp_path)
    ranking = pd.read_csv(tmp_path / "ranking.csv", dtype={"slide": str})
    own = ["rank", "slide", "score", "tiles", "status", "message", "path"]
    assert list(ranking)[:7] == own
    assert list(ranking)[-4:] == ["label", "study", "dose", "annotations"]
    assert ranking["rank"].tolist() == list(range(1, 41))
    assert ranking["score"].is_monotonic_decreasing
    assert ranking["label"][:10].all()
    tiles = pd.read_csv(tmp_path / "slides" / ranking["slide"][0] / "tiles.csv")
    assert list(tiles) == ["x", "y", "size", "score", "exact"]
    assert tiles["score"].max() == ranking["score"][0]


def test_a_bad_slide_has_no_score_and_the_run_goes_on(slide_path, model, tmp_path):
    slides = tmp_path / "slides"
    making.write_slide(slides / "blank.tif", np.full((300, 300, 3), making.GLASS, np.uint8))
    making.write_slide(slides / "no size.tif", making.unseen_pixels(), None)
    making.spoil_tile(making.write_slide(slides / "spoilt.tif", making.unseen_pixels()), 1)
    (slides / "cut.tif").write_bytes(slide_path.read_bytes()[:9000])
    shutil.copy(slide_path, slides / "whole.TIF")
    ranking = s2p.score_study(slides, model, tmp_path / "results").set_index("slide")
    assert ranking["score"].dropna().index.tolist() == ["whole"]
    causes = {
        "blank": "No tissue",
        "no size": "mpp column",
        "spoilt": "damaged",
        "cut": "truncated",
    }
    for name, cause in causes.items():
        assert ranking["status"][name] == "not scored"
        assert cause in ranking["message"][name]


def test_slides_of_one_name_never_share_results(slide_path, model, tmp_path):
    first = making.write_slide(tmp_path / "a" / "1.tif", making.unseen_pixels())
    second = making.write_slide(tmp_path / "b" / "1.tif", making.liver(256, 128))
    ranking = s2p.score_study([first, second], model, tmp_path / "results")
    results = ResultsFolder(tmp_path / "results")
    assert ranking["slide"].tolist() == ["a/1", "b/1"]
    assert [len(results.scores(name).grid) for name in ranking["slide"]] == [12, 2]


def test_a_score_from_a_region_is_marked_as_partial(slide_path, model, tmp_path):
    region = slide_path.with_suffix(".geojson")
    (row,) = s2p.score_study(slide_path, model, tmp_path, region=region).itertuples()
    assert (row.status, row.tiles, row.scored_share) == ("partial", 1, 0.083)
    coverage = ResultsFolder(tmp_path).scores("unseen").coverage
    assert coverage.partial
    assert coverage.unexamined.sum() * coverage.step**2 == 11 * making.TILE**2


def test_another_models_results_are_not_overwritten(slide_path, model, tmp_path):
    s2p.score_study(slide_path, model, tmp_path)
    other = dataclasses.replace(model, card=model.card.model_copy(update={"head_sha256": "0"}))
    with pytest.raises(s2p.Slide2PixelError, match="another model"):
        s2p.score_study(slide_path, other, tmp_path)
