from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations import mask_files, masks
from napari_slide2pixel.annotations.frames import MaskFrame, Placement, placement_on
from napari_slide2pixel.geometry import Box
from tests import making
from tests.slides import scanners

ROWS, COLUMNS = np.ogrid[:600, :700]
RING = abs(np.hypot(ROWS - 350, COLUMNS - 400) - 180) < 60
LABELS = np.where((ROWS > 590) & (COLUMNS > 680), 2, RING).astype(np.uint8)
COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 128, 0)], np.uint8)
ON_WHITE = np.array([(255, 255, 255), *COLOURS[1:]], np.uint8)
NUMBERS, HEX = ["Label 1", "Label 2"], ["#ff0000", "#008000"]


def png(pixels, palette=None):
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(palette.tobytes())
    return lambda path: image.save(path, "PNG")


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def pyramid(path):
    with tifffile.TiffWriter(path) as file:
        file.write(LABELS, tile=(64, 128), compression="lzw")
        file.write(LABELS[::2, ::2], tile=(64, 128), compression="lzw", subfiletype=1)


def sparse(path):
    tiles = (
        LABELS[y : y + 128, x : x + 128] for y in range(0, 600, 128) for x in range(0, 700, 128)
    )
    stored = (tile if tile.any() or not n else None for n, tile in enumerate(tiles))
    tifffile.imwrite(path, stored, shape=LABELS.shape, dtype="u1", tile=(128, 128))


WAYS = {
    "0 and 1": (png(RING.astype(np.uint8)), NUMBERS[:1]),
    "0 and 255": (png(RING * np.uint8(255)), NUMBERS[:1]),
    "bits": (png(RING), NUMBERS[:1]),
    "white on black": (png(np.dstack([RING * np.uint8(255)] * 3)), NUMBERS[:1]),
    "black on clear": (png(RING[..., None] * np.uint8([0, 0, 0, 255])), NUMBERS[:1]),
    "16 bits": (png(LABELS.astype(np.uint16)), NUMBERS),
    "palette": (png(LABELS, ON_WHITE), NUMBERS),
    "sorted palette": (png(2 - LABELS, ON_WHITE[::-1]), ["Label 1", "Label 0"]),
    "colours": (png(COLOURS[LABELS]), HEX),
    "colours on white": (png(ON_WHITE[LABELS]), HEX),
    "plain TIFF": (tiff(LABELS.astype(">i4")), NUMBERS),
    "TIFF of bits": (tiff(RING), NUMBERS[:1]),
    "strips": (tiff(LABELS.astype(np.float32), rowsperstrip=7, compression="zlib"), NUMBERS),
    "sparse": (sparse, NUMBERS),
    "pyramid": (pyramid, NUMBERS),
    "tiles in colour": (tiff(COLOURS[LABELS], tile=(256, 256), compression="zlib"), HEX),
    "planar": (tiff(COLOURS.T[:, LABELS], photometric="rgb", planarconfig="separate"), HEX),
}


@pytest.mark.parametrize(("write", "classes"), WAYS.values(), ids=WAYS)
def test_each_way_of_saving_gives_the_same_pixels(tmp_path, write, classes):
    write(tmp_path / "mask")
    annotations = s2p.read_annotations(tmp_path / "mask")
    assert (annotations.classes, len(annotations)) == (sorted(classes), len(classes))
    for label, name in enumerate(classes, 1):
        assert np.array_equal(annotations.mask(0, 0, 700, 600, classes=name), label == LABELS)


@given(arrays(np.uint8, (7, 9), elements=st.integers(0, 2), fill=st.nothing()))
def test_any_labels_are_traced_exactly_across_blocks(tmp_path_factory, labels):
    png(labels)(path := tmp_path_factory.mktemp("masks") / "mask.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mask_files, "BLOCK", 5)
        annotations = s2p.read_annotations(path)
    assert all(region.geometry.is_valid for region in annotations.regions)
    traced = sum(
        int(name[-1]) * annotations.mask(0, 0, 9, 7, classes=name) for name in annotations.classes
    )
    assert (traced == labels).all()


@given(st.integers(20_000, 99_999), st.integers(20_000, 99_999), st.integers(1, 128), st.booleans())
def test_any_whole_downsample_is_found_however_it_was_rounded(width, height, downsample, up):
    slide = SimpleNamespace(width=width, height=height, bounds=Box(0, 0, 1, 1), cropped=True)
    size = (np.ceil if up else np.floor)(np.divide((width, height), downsample)).astype(int)
    assert placement_on(slide, MaskFrame(*size.tolist())) == Placement((downsample, downsample))


def test_a_mask_of_the_scanned_part_lies_there_and_other_sizes_are_refused(tmp_path):
    slide = s2p.open_slide(scanners.write_scn(tmp_path / "a.scn", making.noise(512, 512)))
    png(np.ones((128, 128), np.uint8))(path := tmp_path / "a.png")
    (region,) = s2p.read_annotations(path, slide).regions
    x, y = scanners.ORIGIN
    assert region.geometry.bounds == (x, y, x + 512, y + 512)
    png(np.ones((128, 200), np.uint8))(path)
    with pytest.raises(s2p.Slide2PixelError, match="200 x 128 px is no whole downsample"):
        s2p.read_annotations(path, slide)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (png(making.noise(64, 64)), "no mask of classes"),
        (tiff(RING / 3), "fractions"),
        (tiff(np.stack([LABELS] * 2)), "several planes or channels"),
    ],
)
def test_other_images_are_refused(tmp_path, write, message):
    write(tmp_path / "mask")
    with pytest.raises(s2p.Slide2PixelError, match=message):
        s2p.read_annotations(tmp_path / "mask")


@pytest.mark.parametrize("way", ["palette", "plain TIFF", "strips", "tiles in colour"])
def test_a_cut_off_mask_is_refused(tmp_path, way):
    WAYS[way][0](path := tmp_path / "mask")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(s2p.Slide2PixelError, match="damaged"):
        s2p.read_annotations(path)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(mask_files, "MOST_PIXELS"), (mask_files, "MOST_BYTES_AT_ONCE"), (masks, "MOST_RUNS")],
)
def test_limits(tmp_path, monkeypatch, module, limit):
    pyramid(tmp_path / "mask")
    monkeypatch.setattr(module, limit, 99)
    with pytest.raises(s2p.Slide2PixelError, match="past the limit"):
        s2p.read_annotations(tmp_path / "mask")
