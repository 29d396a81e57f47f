import html
import json

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image, ImageFilter
from scipy.special import logit
from sklearn.metrics import roc_auc_score

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Annotations, Region
from napari_slide2pixel.evaluating import stability
from napari_slide2pixel.evaluating.agreement import METRICS
from napari_slide2pixel.evaluating.experiments import Experiments
from napari_slide2pixel.evaluating.overlap import overlap_iou, precision
from napari_slide2pixel.evaluating.summary import Summary, summarise
from napari_slide2pixel.explaining.explanation import percentile_ranks
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.reports.explained_slide import explained_slide
from tests import making
from tests.making import TILE


@pytest.fixture
def listed(manifest, slide_path, tmp_path):
    """The unseen slide, a healthy one, one of a trained study, and a trained one renamed."""
    making.write_slide(tmp_path / "healthy.tif", making.liver(2 * TILE, TILE, seed=77))
    rows = [
        "slide,label,study,annotations",
        f"{slide_path},1,New,{slide_path.with_suffix('.geojson')}",
        "healthy.tif,0,New,",
        f"{manifest.parent}/slides/00001.tif,0,s0,",
        f"{manifest.parent}/slides/00002.tif,0,Renamed,",
    ]
    (tmp_path / "m.csv").write_text("\n".join(rows))
    return tmp_path / "m.csv"


def test_a_tile_has_eight_partners_with_the_papers_overlaps():
    origins = [Tile(0, 0, 8), *stability.shifted(Tile(0, 0, 8))]
    grids = [{Tile(x + 8 * i, y + 8 * j, 8) for i, j in np.ndindex(3, 3)} for x, y, _ in origins]
    pairs = stability.pairs_of(grids, 8, {Tile(8, 8, 8): 0.21, Tile(0, 0, 8): 0.2})
    full = (np.ones((8, 8), bool),) * 2
    overlaps = sorted(16 * stability.pair_figures(*pair, full)["overlap"] for pair in pairs)
    assert overlaps == [1, 3, 3, 4, 4, 9, 12, 12]


@pytest.mark.parametrize("threshold", [0.5, 0.8, 0.9])
def test_random_maps_give_equations_14_and_15(threshold):
    a, b = (
        percentile_ranks(each) >= threshold
        for each in np.random.default_rng(0).random((2, 512, 512))
    )
    iou = stability.pair_figures(Tile(0, 0, 512), Tile(128, 0, 512), (a, b))["iou"]
    assert iou == pytest.approx((1 - threshold) / (1 + threshold), abs=0.005)
    assert precision(a, b, threshold) == pytest.approx(1 - threshold, abs=0.005)


def test_means_are_of_tiles_and_intervals_of_slides():
    def slide(*values):
        tiles = pd.DataFrame({"logit": values, "lesion_area": np.array(values) > 0.5})
        rows = pd.DataFrame(
            {"map": "abs", "threshold": 0.9, "score": 1.0, **dict.fromkeys(METRICS, values)}
        )
        return {"tiles": tiles, "agreement": rows}

    auc, views = summarise([slide(0.0, 0.0, 0.0, np.nan), slide(1.0)], 0, predicted=True)
    own, over_all = (views[name][0] for name in ("agreement", "agreement_all_tiles"))
    assert (own.mean, own.low, own.high, own.count, own.slides) == (0.25, 0, 1, 4, 2)
    assert (over_all.mean, over_all.count, auc.mean) == (0.2, 5, 1)
    assert summarise([slide(0.2, 0.4)], 0, predicted=False)[1]["agreement"][0].low is None


def drop_from_blurring(slide, model, x, y, folder):
    """Blur a tile's top 40% of evidence in a file of its own, and score that."""
    sharp = s2p.explain_tile(slide, model, x, y)
    picture = Image.fromarray(tifffile.imread(slide.path)[y : y + TILE, x : x + TILE])
    top = Image.fromarray(sharp.mask(0.6, "evidence"))
    picture.paste(picture.filter(ImageFilter.GaussianBlur(TILE / 64)), mask=top)
    tifffile.imwrite(folder / "blurred.tif", np.asarray(picture))
    blurred = s2p.open_slide(folder / "blurred.tif", mpp=slide.mpp)
    return logit(sharp.score) - logit(s2p.explain_tile(blurred, model, 0, 0).score)


def test_the_tables_hold_the_librarys_figures(run, listed, model, slide, tmp_path, monkeypatch):
    out = tmp_path / "out"
    status, printed = run("evaluate", listed, "--model", model.folder, "-o", out)
    assert status == 0
    assert "2 slides; 2 that were trained on are left out" in printed
    assert (out / "report.html").read_text(encoding="utf-8").count("<img") == 7

    own, right = (s2p.explain_tile(slide, model, x, TILE) for x in (3 * TILE, 3 * TILE - 96))
    outlines = s2p.read_annotations(slide.path.with_suffix(".geojson"), slide)
    chosen = "map == 'abs' and threshold == 0.9 and x == 384 and y == 128"
    row = pd.read_csv(out / "agreement.csv").query(chosen)[METRICS].to_numpy()
    assert row == pytest.approx(s2p.compare_with_annotations([own], outlines)[METRICS].to_numpy())
    (pair,) = (
        pd.read_csv(out / "pairs.csv").query(f"{chosen} and x2 == 288 and y2 == 128").itertuples()
    )
    assert (pair.overlap, pair.iou) == pytest.approx(
        (0.25, overlap_iou(own.mask(), right.mask(), (-96, 0)))
    )
    blurring = pd.read_csv(out / "blurring.csv").query("map == 'evidence' and blurred == 0.4")
    first = blurring.iloc[0]
    by_hand = drop_from_blurring(slide, model, int(first.x), int(first.y), tmp_path)
    assert first.logit_drop == pytest.approx(by_hand, abs=0.01)
    assert pd.read_csv(out / "randomising.csv")["correlation"].between(-1, 0.999).all()

    monkeypatch.delattr(Experiments, "run")  # so that the next run can only resume
    tiles = pd.read_csv(out / "tiles.csv")
    auc = s2p.evaluate(listed, model, out).tile_auc
    assert (auc.count, auc.mean) == (14, roc_auc_score(tiles["lesion_area"] > 0, tiles["logit"]))
    with pytest.raises(s2p.Slide2PixelError, match="other settings"):
        s2p.evaluate(listed, model, out, sample=1)
    with pytest.raises(s2p.Slide2PixelError, match="no class 'Fat'"):
        s2p.evaluate(listed, model, tmp_path / "other", lesion_class="Fat")


def test_a_class_of_another_name_and_another_slides_file_are_remarked_on(run, model, tmp_path):
    making.write_slide(tmp_path / "12345.tif", making.liver(TILE, TILE, seed=77))
    listed, out = tmp_path / "m.csv", tmp_path / "out"
    listed.write_text("slide,annotations\n12345.tif,12346.geojson")
    making.write_geojson(tmp_path / "12346.geojson", (shapely.box(0, 0, 50, 50), "Fold"))
    with pytest.raises(s2p.Slide2PixelError, match=r"Say which marks.*Fold"):
        s2p.evaluate(listed, model, out)

    making.write_geojson(tmp_path / "12346.geojson", (shapely.box(0, 0, 50, 50), "Focus"))
    status, printed = run("evaluate", listed, "--model", model.folder, "-o", out)
    assert status == 0
    files = [(out / name).read_text("utf-8") for name in ("summary.json", "report.html")]
    for text in map(html.unescape, (printed, *files)):
        assert "'Focus' was taken for the model's lesion" in text
        assert "12346.geojson is named for another slide" in text
    earlier = {key: value for key, value in json.loads(files[0]).items() if "note" not in key}
    assert Summary.model_validate(earlier).lesion_class == "Focus"


def test_the_picture_outlines_nothing_where_no_class_is_the_lesion(model, slide):
    scores = s2p.score_slide(slide, model)
    (tile,) = scores.top(1)
    explanations = [s2p.explain_tile(slide, model, tile.x, tile.y)]

    def outlines(*classes):
        marked = Annotations(Region(shapely.box(0, 0, 9999, 9999), name) for name in classes)
        figure = explained_slide(slide, model.card, scores, explanations, marked)
        return sum(len(axes.collections) for axes in figure.axes)

    assert outlines("Normal", "Fold") == outlines() == outlines("Normal", "Necrosis") - 2


def test_a_segmenter_stands_in_on_a_sample_of_all_tiles(listed, model, segmenter_folder, tmp_path):
    summary = s2p.evaluate(listed, model, tmp_path / "out", truth=segmenter_folder, sample=3)
    (over_all,) = summary.find("agreement_all_tiles", "precision", "abs", 0.9)
    assert (summary.lesion_class, over_all.count) == ("Necrosis", 3 + 2)


def test_with_only_trained_slides_the_message_says_what_to_do(manifest, model, tmp_path):
    with pytest.raises(s2p.Slide2PixelError, match=r"40 slides.*were trained on"):
        s2p.evaluate(manifest, model, tmp_path)
