import pytest

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.slides.pixel_size import tile_size_on_slide


@pytest.mark.parametrize(
    ("mpp", "size"), [(0.5, 512), (0.45, 512), (0.55, 512), (0.25, 1024), (0.44, 582), (1.1, 233)]
)
def test_a_tile_covers_the_models_microns(mpp, size):
    assert tile_size_on_slide("a", mpp, 0.5, 512) == size


def test_a_coarse_slide_is_refused():
    with pytest.raises(Slide2PixelError, match="too coarse"):
        tile_size_on_slide("a", 1.11, 0.5, 512)
