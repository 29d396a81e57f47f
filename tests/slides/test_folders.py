import os
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_slide2pixel as s2p
from napari_slide2pixel.slides.formats import slide_name, slides_under
from napari_slide2pixel.tissue.mask import find_tissue
from tests import making
from tests.slides import scanners

PIXELS = making.liver(512, 512)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(200))


def listed(folder):
    return [path.relative_to(folder).as_posix() for path in slides_under(folder)]


@pytest.mark.parametrize(
    "kind", ["CZI", "VSI", "iSyntax", "ND2", "LIF", "KFB", "SDPC", "MDS", "TMAP", "OIR", "JP2"]
)
def test_a_scan_that_cannot_be_read_is_listed_and_its_format_named(tmp_path, kind):
    touch(tmp_path, "a.qptiff", f"b.{kind.lower()}", "b.jpg", "notes.txt", "README")
    assert listed(tmp_path) == ["a.qptiff", f"b.{kind.lower()}"]
    with pytest.raises(s2p.Slide2PixelError, match=kind):
        s2p.open_slide(tmp_path / f"b.{kind.lower()}")


def test_a_scan_that_cannot_be_read_hides_only_its_own_files(tmp_path):
    touch(tmp_path, "a.vsi", "a.jpg", "_a_/stack1/frame_t.tif", "b.kfb")
    assert listed(tmp_path) == ["a.vsi", "b.kfb"]
    touch(tmp_path / "fields", "c.png", "d.nd2", "d.png")
    assert listed(tmp_path / "fields") == ["c.png", "d.nd2"]


def test_dicom_files_without_an_extension_are_one_slide(tmp_path):
    scanners.write_dicom(tmp_path / "IM1", PIXELS, "1.2.3")
    scanners.write_dicom(tmp_path / "IM0", PIXELS[::2, ::2], "1.2.3")
    (tmp_path / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    assert listed(tmp_path) == ["IM1"]


def test_the_folder_of_an_mrxs_file_that_is_lost_is_listed(tmp_path):
    scanners.write_mrxs(tmp_path / "a.mrxs", PIXELS).unlink()
    assert listed(tmp_path) == ["a"]
    with pytest.raises(s2p.Slide2PixelError, match=r"a\.mrxs"):
        s2p.open_slide(tmp_path / "a")


def test_an_ome_tiff_with_a_file_for_each_colour_is_one_slide(tmp_path):
    planes = "".join(
        f'<TiffData FirstC="{n}" PlaneCount="1"><UUID FileName="{n}.ome.tif">urn:uuid:{n}</UUID>'
        "</TiffData>"
        for n in range(3)
    )
    for n in range(3):
        xml = (
            f'<OME UUID="urn:uuid:{n}"><Image ID="Image:0"><Pixels DimensionOrder="XYCZT" '
            f'Type="uint8" SizeX="512" SizeY="512" SizeC="3" SizeZ="1" SizeT="1">{planes}'
            "</Pixels></Image></OME>"
        )
        path = tmp_path / f"{n}.ome.tif"
        tifffile.imwrite(path, PIXELS[..., n], description=xml, metadata=None, ome=False)
    assert listed(tmp_path) == ["0.ome.tif"]
    assert np.array_equal(s2p.open_slide(tmp_path / "0.ome.tif").read(0, 0, 512, 512), PIXELS)


@pytest.mark.skipif(sys.platform == "win32", reason="links need special rights")
def test_links_are_followed_and_each_file_is_listed_once(tmp_path):
    touch(tmp_path, "study/own/a.tif", "archive/b.tif", "other-study/c.tif")
    links = {
        "study/batch": "../archive",
        "study/same-batch": "../archive",
        "study/alias": "own",
        "study/0.tif": "own/a.tif",
        "study/up": "..",
        "study/knot": "knot",
        "archive/back": "../study",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    assert listed(tmp_path / "study") == ["batch/b.tif", "own/a.tif"]
    (tmp_path / "archive").rename(tmp_path / "offline")
    assert listed(tmp_path / "study") == ["batch", "own/a.tif"]


def test_only_our_own_output_is_skipped(tmp_path):
    ours = ("slides/a/slide.json", "slides/a/thumbnail.jpg", "slides/b.zarr/slide.json")
    touch(tmp_path, "run.json", "a.attribution.ome.zarr/.zattrs", *ours, "a.png", "slides/b.png")
    assert listed(tmp_path) == ["a.png", "slides/b.png"]
    touch(tmp_path, "a.svs", "batch/run.json", "batch/b.svs", "slides/c.svs")
    assert listed(tmp_path) == ["a.svs", "batch/b.svs", "slides/c.svs"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (b".tif", making.write_slide),
        (b".bif", scanners.write_bif),
        (b".dcm", scanners.write_dicom),
        (b".png", lambda path, pixels: Image.fromarray(pixels).save(path)),
    ],
)
def test_a_name_that_is_not_utf_8(tmp_path, suffix, write):
    for stem in (b"foie-\xe8", b"foie-\xe9"):
        write(tmp_path / os.fsdecode(stem + suffix), PIXELS)
    paths = slides_under(tmp_path)
    assert [slide_name(path) for path in paths] == ["foie-«E8»", "foie-«E9»"]
    assert find_tissue(s2p.open_slide(paths[0], mpp=0.5)).cells.all()
