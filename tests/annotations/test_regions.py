import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_slide2pixel.annotations.regions import Annotations, Region, area_from_rings
from napari_slide2pixel.errors import Slide2PixelError

halves = st.integers(0, 40).map(lambda n: n / 2)


def of(*classes):
    return Annotations(Region(shapely.box(n, 0, n + 1, 1), name) for n, name in enumerate(classes))


def test_a_square_of_ten_is_a_hundred_pixels():
    expected = np.zeros((20, 30), bool)
    expected[5:15, 10:20] = True
    mask = Annotations([Region(shapely.box(110, 205, 120, 215))]).mask(100, 200, 30, 20)
    assert np.array_equal(mask, expected)


def test_on_a_resampled_tile_the_models_pixel_centres_count():
    mask = Annotations([Region(shapely.box(2.9, 0, 4.9, 2))]).mask(0, 0, 8, 8, shape=(4, 4))
    assert np.argwhere(mask).tolist() == [[0, 1]]


@given(halves, halves)
def test_shapes_that_share_an_edge_share_no_pixel_and_leave_none_out(top, bottom):
    left = area_from_rings([(-1, 0), (top, 0), (bottom, 20), (-1, 20)])
    right = area_from_rings([(21, 0), (top, 0), (bottom, 20), (21, 20)])
    masks = [Annotations([Region(side)]).mask(0, 0, 20, 20) for side in (left, right)]
    assert (masks[0] ^ masks[1]).all()


def test_a_ring_that_crosses_itself_keeps_both_lobes():
    assert area_from_rings([(0, 0), (10, 10), (10, 0), (0, 10)]).area == 50


def test_the_class_is_the_only_one_or_the_one_named_like_the_lesion():
    assert of("Tumor").class_for("necrosis") == "Tumor"
    assert of("Fat", "NECROSIS").class_for("necrosis") == "NECROSIS"
    assert of("Fat", "Tumor").class_for("necrosis") is None


def test_a_mask_holds_the_classes_asked_for():
    assert of("A", "B", "C").mask(0, 0, 3, 1, classes=["a", "C"]).tolist() == [[True, False, True]]
    with pytest.raises(Slide2PixelError, match="They have: A, B"):
        of("A", "B").mask(0, 0, 3, 1, classes="Z")
