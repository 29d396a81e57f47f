from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageFilter

import napari_slide2pixel as s2p
from napari_slide2pixel.demo.liver import blob
from napari_slide2pixel.encoders.first_look import first_look_card, first_look_encoder
from napari_slide2pixel.encoders.pretrained import pretrained_encoder
from napari_slide2pixel.encoders.runtimes.onnx_engine import OnnxEngine
from tests import making
from tests.conftest import cache_with_graphs
from tests.making import TILE


def blurred(pixels):
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(0.7)))


def stained(times):
    return lambda pixels: (255 * (pixels / 255) ** times).astype(np.uint8)


@pytest.mark.parametrize("change", [blurred, stained(0.7), stained(1.3)])
def test_another_scan_of_the_same_tissue_moves_its_score_little(cell_model, tmp_path, change):
    def logits(name, change):
        for foci in ([], [blob(np.random.default_rng(0), 1.5 * TILE, 1.5 * TILE, 48)]):
            pixels = change(making.liver(3 * TILE, 3 * TILE, foci, seed=7))
            path = making.write_slide(tmp_path / f"{name}{len(foci)}.tif", pixels)
            yield s2p.score_slide(s2p.open_slide(path), cell_model).slide_logit

    (healthy, lesion), changed = logits("plain", np.asarray), list(logits("changed", change))
    assert changed == pytest.approx([healthy, lesion], abs=(lesion - healthy) / 3)
    assert changed[0] < 0 < changed[1]


def test_training_computes_each_tile_once_and_one_copy_a_slide(
    manifest, common, tmp_path, monkeypatch
):
    monkeypatch.setenv("SLIDE2PIXEL_CACHE", str(cache_with_graphs(tmp_path / "cache", common)))
    encoder = pretrained_encoder(making.SMALL_ENCODER, TILE, cells=True)
    _ = encoder.exact, first_look_encoder(first_look_card(encoder), encoder).exact  # exported now
    seen, features = [], OnnxEngine.features
    monkeypatch.setattr(
        OnnxEngine, "features", lambda self, tiles: seen.extend(tiles) or features(self, tiles)
    )
    for name in ("first", "again"):
        s2p.train_model(
            manifest, tmp_path / name, hold_out="S3", tile_size=TILE, encoder=making.SMALL_ENCODER
        )
        assert Counter(map(len, seen)) == {TILE: 30 * (4 + 1), TILE // 2: 30 * 4}
