import math
from dataclasses import astuple

import numpy as np
import pytest
import shapely
from scipy import ndimage
from shapely import box

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations.regions import Annotations, Region
from tests import making

SIDE = 256


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A slide on which 100 x 100 px are 0.01 mm²."""
    path = tmp_path_factory.mktemp("small") / "a.tif"
    making.write_slide(path, making.noise(SIDE, SIDE))
    return s2p.open_slide(path, mpp=1)


def shapes(*geometries, name="Necrosis"):
    return Annotations(Region(each, name) for each in geometries)


def test_the_figures_on_paper(small):
    twice, ring = [box(0, 0, 60, 100), box(40, 0, 100, 100)], box(150, 0, 250, 100)
    ring -= box(160, 10, 240, 90)
    annotated = shapes(*twice, ring, box(246, 246, 300, 300), shapely.Point(9, 200))
    in_the_hole, touching = box(160, 10, 170, 20), box(0, 100, 10, 110)
    outlined = shapes(box(50, 0, 110, 100), in_the_hole, touching, box(-9, -9, -1, -1))
    found = s2p.compare_outlines(outlined, annotated, small)
    assert astuple(found) == pytest.approx((0.0137, 0.0062, 0.005, 3, 1, 3, 2))
    assert (found.dice, found.found_share) == pytest.approx((100 / 199, 50 / 137))
    assert found.sentences() == [
        "The outlines cover 36% of the annotated area.",
        "Annotated foci that an outline reaches: 1 of 3.",
        "Outlined foci where nothing is annotated: 2 of 3.",
        "The outlined area is 0.0062 mm², and the annotated area is 0.014 mm².",
        "Their overlap (Dice) is 0.50, where 1 is a perfect match and 0 is none.",
    ]


def test_what_is_undefined_is_not_zero(small):
    none, one = shapes(), shapes(box(0, 0, 100, 100))
    clean, false, missed = (
        s2p.compare_outlines(*pair, small) for pair in ((none, none), (one, none), (none, one))
    )
    assert all(map(math.isnan, (clean.dice, clean.found_share, false.found_share)))
    assert (false.dice, false.false_foci, missed.dice, missed.found_share) == (0, 1, 0, 0)
    assert false.sentences() == ["Nothing is annotated, but 1 focus is outlined (0.010 mm²)."]
    assert missed.sentences() == ["Nothing is outlined, but 1 focus is annotated (0.010 mm²)."]


def test_a_share_is_not_rounded_to_all_or_none(small):
    whole = shapes(box(0, 0, 200, 200))
    for side, words in ((1, "under 1%"), (199.9, "over 99%"), (200, "100%")):
        found = s2p.compare_outlines(shapes(box(0, 0, side, side)), whole, small)
        assert f"cover {words} of" in found.sentences()[0]


def test_an_outline_that_crosses_itself_counts_with_both_loops(small):
    bow = shapes(shapely.Polygon([(0, 0), (100, 100), (100, 0), (0, 100)]))
    found = s2p.compare_outlines(bow, shapes(box(0, 0, 100, 100)), small)
    assert found.found_share == pytest.approx(0.5)


def test_the_class_is_chosen_as_for_tiles(small):
    one = shapes(box(0, 0, 9, 9))
    with_fold, with_steatosis = (
        Annotations([*one.regions, Region(box(20, 20, 29, 29), name)])
        for name in ("Fold", "Steatosis")
    )
    with pytest.warns(UserWarning, match="'Necrosis' was taken"):
        assert s2p.compare_outlines(one, with_fold, small).dice == 1
    with pytest.raises(s2p.Slide2PixelError, match="Say with `classes`"):
        s2p.compare_outlines(one, with_steatosis, small)
    with pytest.raises(s2p.Slide2PixelError, match="no area of class 'Tumor'"):
        s2p.compare_outlines(one, with_steatosis, small, classes="Tumor")
    assert s2p.compare_outlines(one, with_steatosis, small, classes="STEATOSIS").dice == 0


@pytest.mark.parametrize("seed", range(30))
def test_the_figures_are_those_of_counting_pixels(small, seed):
    rng = np.random.default_rng(seed)

    def drawn():
        painted, geometries = np.zeros((SIDE + 200,) * 2, bool), []
        for x, y, width, height in 8 * rng.integers((-4, -4, 1, 1), (34, 34, 9, 9), (20, 4)):
            own, shape = np.ones((height, width), bool), box(x, y, x + width, y + height)
            if min(width, height) > 32:
                own[8:-8, 8:-8] = False
                shape -= box(x + 8, y + 8, x + width - 8, y + height - 8)
            painted[y + 32 :, x + 32 :][:height, :width] |= own
            geometries.append(shape)
        return shapes(*geometries), painted[32:, 32:][:SIDE, :SIDE]

    (outlines, outlined), (annotations, annotated) = drawn(), drawn()
    shared = outlined & annotated
    (truth, true_count), (own, own_count) = ndimage.label(annotated), ndimage.label(outlined)
    areas = [mask.sum() / 1e6 for mask in (annotated, outlined, shared)]
    counts = [true_count, len(set(truth[shared])), own_count, own_count - len(set(own[shared]))]
    found = s2p.compare_outlines(outlines, annotations, small)
    assert astuple(found) == pytest.approx(areas + counts)
    assert found.dice == pytest.approx(s2p.compare_outlines(annotations, outlines, small).dice)
