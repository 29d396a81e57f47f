import numpy as np
import pytest
from scipy import ndimage

import napari_slide2pixel as s2p
from napari_slide2pixel.explaining.explanation import KINDS, Explanation, percentile_ranks
from napari_slide2pixel.explaining.store import load_explanations, save_explanation, stored_files
from napari_slide2pixel.geometry import Tile

TILE = Tile(0, 64, 64)


@pytest.fixture
def saved(tmp_path):
    noise = np.random.default_rng(0).normal(size=(len(KINDS), 64, 64))
    maps = map(percentile_ranks, ndimage.gaussian_filter(noise, (0, 2, 2)))
    explanation = Explanation(TILE, 0.7, dict(zip(KINDS, maps, strict=True)))
    save_explanation(tmp_path, explanation)
    return explanation


@pytest.mark.parametrize("threshold", [0, 0.5, 0.9, 0.975, 0.9999])
def test_a_saved_map_gives_the_same_mask(saved, tmp_path, threshold):
    loaded = load_explanations(tmp_path)[TILE]
    for kind in KINDS:
        assert np.array_equal(loaded.mask(threshold, kind), saved.mask(threshold, kind))
        assert np.array_equal(loaded.previews[kind], loaded.ranks(kind)[4::8, 4::8])


def test_maps_are_read_when_used_and_damage_is_named_then(saved, tmp_path):
    (file,) = stored_files(tmp_path)
    content = bytearray(file.read_bytes())
    start = content.index(b"var changes") + 200
    content[start : start + 50] = bytes(50)
    file.write_bytes(content)
    loaded = load_explanations(tmp_path)[TILE]
    assert (loaded.score, list(loaded.maps)) == (0.7, list(KINDS))
    with pytest.raises(s2p.Slide2PixelError, match="explain its tile again"):
        loaded.ranks("var")
    assert load_explanations(tmp_path, checked=[TILE]) == {}
