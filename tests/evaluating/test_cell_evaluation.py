import html
import re

import numpy as np
import pandas as pd
import pytest
import shapely
from distributed import LocalCluster

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.evaluating.experiments import Experiments
from napari_slide2pixel.evaluating.illustrations import slide_illustration
from napari_slide2pixel.evaluating.slide_figures import sum_up
from napari_slide2pixel.evaluating.summary import Summary
from napari_slide2pixel.evaluating.tile_logits import logit_with_pixels, logits_of
from napari_slide2pixel.explaining.explanation import Explanation, percentile_ranks
from napari_slide2pixel.files.storage import read_record
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.progress import no_progress
from napari_slide2pixel.scoring.cells import score_in_context
from napari_slide2pixel.tissue.plan import plan_slide
from tests import making
from tests.making import TILE

COLUMNS = ["label", "logit", "annotated_mm2", "outlined_mm2", "shared_mm2"]
COLUMNS += ["annotated_foci", "foci_found", "outlined_foci", "false_foci"]
UNKNOWN = [np.nan, 9, np.nan, np.nan, np.nan, 9, np.nan]


def write_core(path):
    """Write a healthy strip of tissue that fills no tile."""
    section = shapely.box(-9, 40, 2 * TILE + 9, 100)
    return making.write_slide(path, making.liver(2 * TILE, TILE, seed=77, section=section))


def test_the_sums_over_slides_on_paper():
    rows = [
        [1, 3, 4, 3, 2, 2, 1, 2, 1],
        [1, -1, 2, 0, 0, 1, 0, 0, 0],
        [0, 1, 0, 1, 0, 0, 0, 3, 3],
        [0, -2, 0, 0, 0, 0, 0, 0, 0],
        [1, 0, *UNKNOWN],
        [np.nan, 5, *UNKNOWN],
    ]
    whole = sum_up(pd.DataFrame(rows, columns=COLUMNS), seed=0)
    assert (whole.compared, whole.total.foci_found, whole.total.false_foci) == (4, 1, 4)
    assert (whole.total.annotated_mm2, whole.total.outlined_mm2) == (6, 4)
    means = [whole.dice, whole.found_share, whole.area_ratio, whole.auc]
    means += [whole.sensitivity, whole.specificity]
    assert [each.mean for each in means] == pytest.approx([0.4, 1 / 3, 2 / 3, 2 / 3, 2 / 3, 0.5])
    assert all(each.low < each.mean < each.high for each in means)
    assert whole.area_correlation == pytest.approx(6 / np.sqrt(11 * 6))


@pytest.mark.parametrize("row", [[0, -2, 0, 0, 0, 0, 0, 0, 0], [np.nan, 5, *UNKNOWN]])
def test_with_no_lesion_known_the_figures_are_undefined(row):
    whole = sum_up(pd.DataFrame([row] * 4, columns=COLUMNS), seed=0)
    means = (whole.dice, whole.found_share, whole.area_ratio, whole.auc, whole.sensitivity)
    assert {whole.area_correlation, *(each.mean for each in means)} == {None}


def test_four_of_four_is_not_certain():
    whole = sum_up(pd.DataFrame([[1, 3, *UNKNOWN]] * 4, columns=COLUMNS), seed=0)
    assert (whole.sensitivity.mean, whole.sensitivity.low) == pytest.approx((1, 0.025**0.25))


def test_the_pictures_lines_lie_on_what_they_outline(tmp_path):
    pixels = np.full((1500, 2000, 3), 255, np.uint8)
    pixels[700:1300, 1100:1900] = 0
    slide = s2p.open_slide(making.write_slide(tmp_path / "a.tif", pixels))
    dark = shapely.MultiPolygon([shapely.box(1100, 700, 1900, 1300)])
    picture = slide_illustration(slide, dark, shapely.MultiPolygon())
    places = np.argwhere(picture.pixels[..., 0] < 128)[:, ::-1]
    assert picture.annotated.min(0) == pytest.approx(places.min(0), abs=1)
    assert picture.annotated.max(0) == pytest.approx(places.max(0), abs=1)
    assert not picture.outlined.size


def test_a_mask_that_ties_leave_small_is_not_less_precise_than_chance():
    values = np.zeros((10, 10))
    values[:2] = 1
    maps, everywhere = {"abs": percentile_ranks(values)}, [Region(shapely.box(0, 0, 10, 10))]
    explanation = Explanation(Tile(0, 0, 10), 0.9, maps, cells=np.zeros((5, 5)))
    row = s2p.compare_with_annotations([explanation], Annotations(everywhere), thresholds=[0.5])
    assert row.loc[0, ["precision", "precision_chance"]].tolist() == pytest.approx([1, 1])


def test_the_experiments_score_tiles_as_the_explanations_do(cell_model, slide):
    plan = plan_slide(slide, cell_model.card.tiling)
    grids = [[Tile(3 * TILE, TILE, TILE), Tile(0, 0, TILE)], [Tile(32, 32, TILE)]]
    for tile, logit in logits_of(plan, cell_model, grids, no_progress).items():
        unchanged = logit_with_pixels(plan, cell_model, tile)(cell_model.encoder.read(slide, tile))
        expected = score_in_context(plan, cell_model, tile).logit
        assert (logit, unchanged) == pytest.approx((expected, expected), abs=1e-3)


def test_whole_slides_come_first(run, cell_model, slide, tmp_path, monkeypatch):
    write_core(tmp_path / "core.tif")
    making.write_slide(tmp_path / "a&b.tif", making.liver(TILE, TILE, seed=78))
    listed, out, outlines = tmp_path / "m.csv", tmp_path / "out", slide.path.with_suffix(".geojson")
    listed.write_text(
        f"slide,label,annotations\n{slide.path},1,{outlines}\ncore.tif,0,\na&b.tif,1,"
    )
    status, printed = run("evaluate", listed, "--model", cell_model.folder, "-o", out, "--sample=1")
    assert status == 0

    scores = s2p.score_slide(slide, cell_model)
    own = s2p.compare_outlines(scores.outlines, s2p.read_annotations(outlines, slide), slide)
    rows = pd.read_csv(out / "slides.csv", index_col="slide")
    assert rows.loc["unseen", ["dice", "outlined_mm2", "score"]].tolist() == pytest.approx(
        [own.dice, scores.lesion_mm2, scores.slide_score], rel=1e-3
    )
    assert rows["annotated_foci"].fillna(-1).to_dict() == {"unseen": 1, "core": 0, "a&b": -1}
    summary = read_record(out / "summary.json", Summary)
    assert summary.without_truth == ["a&b"]
    assert summary.whole_slides.dice.mean == pytest.approx(own.dice)
    assert own.dice > 0.5

    page = (out / "report.html").read_text("utf-8")
    assert (page.count("<img"), "a&b" in page) == (9, False)
    for text in (re.sub(r"\s+", " ", printed), html.unescape(page)):
        assert "suspected necrosis on 1 of 2 slides" in text
        assert "1 slide with no annotation of necrosis and no label of 0" in text
        assert text.index(own.sentences()[0]) < text.index("The paper's figures")

    assert set(pd.read_csv(out / "tiles.csv")["slide"]) == {"unseen", "a&b"}
    blurring = pd.read_csv(out / "blurring.csv").query("map == 'evidence'")
    assert blurring[["logit_drop", "logit_drop_chance"]].abs().gt(0).all(axis=None)
    assert pd.read_csv(out / "randomising.csv")["correlation"].between(-1, 0.999).all()

    monkeypatch.delattr(Experiments, "run")  # so that the next run can only resume
    assert s2p.evaluate(listed, cell_model, out, sample=1) == summary


def test_a_scheduler_gives_the_same_figures_and_a_new_label_counts(cell_model, tmp_path):
    write_core(tmp_path / "core.tif")
    listed = tmp_path / "m.csv"
    listed.write_text("slide,label\ncore.tif,")
    assert s2p.evaluate(listed, cell_model, tmp_path / "here").without_truth == ["core"]
    listed.write_text("slide,label\ncore.tif,0")
    here = s2p.evaluate(listed, cell_model, tmp_path / "here")
    assert (here.whole_slides.specificity.mean, here.tile_auc.count) == (1, 0)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **options) as cluster:
        address = cluster.scheduler_address
        assert s2p.evaluate(listed, cell_model, tmp_path / "there", scheduler=address) == here
