import multiprocessing
import shutil
import struct

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

import napari_slide2pixel as s2p
from napari_slide2pixel.slides.formats import slides_under
from napari_slide2pixel.tissue.mask import find_tissue
from tests import making
from tests.slides import scanners
from tests.slides.stores import write_zarr

PIXELS = making.liver(700, 1100)
SQUARE = PIXELS[:512, :512]
PLANAR = np.moveaxis(PIXELS, -1, 0)
OME = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}


def whole(slide):
    return slide.read(0, 0, slide.width, slide.height)


TIFFS = {
    "BigTIFF": (PIXELS, {"bigtiff": True}),
    "one raw strip": (PIXELS, {"tile": None, "compression": None}),
    "one packed strip": (PIXELS, {"tile": None, "compression": "lzw", "rowsperstrip": 1100}),
    "planar": (PLANAR, {"planarconfig": "separate"}),
    "planar raw": (PLANAR, {"planarconfig": "separate", "tile": None, "compression": None}),
    "16-bit": (PIXELS * np.uint16(257), {}),
    "16-bit big-endian raw": (PIXELS * np.uint16(257), {"tile": None, "compression": None}),
    "12 bits in 16": ((PIXELS * (4095 / 255)).round().astype(np.uint16), {}),
    "float": (PIXELS / np.float32(255), {}),
    "RGBA": (np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)]), {}),
    "JPEG 2000": (PIXELS, {"compression": "jpeg2000", "compressionargs": {"reversible": True}}),
}


@pytest.mark.parametrize("name", TIFFS)
def test_tiff_layouts_give_the_same_pixels(tmp_path, name):
    data, options = TIFFS[name]
    path = tmp_path / "foie é 1.TIFF"
    options = {"tile": (256, 256), "compression": "zlib", "photometric": "rgb"} | options
    order = ">" if "big-endian" in name else "<"
    tifffile.imwrite(
        path, data, byteorder=order, resolution=(50800,) * 2, resolutionunit=2, **options
    )
    slide = s2p.open_slide(path)
    assert (slide.name, slide.require_mpp()) == ("foie é 1", 0.5)
    assert np.array_equal(whole(slide), PIXELS)


@pytest.mark.parametrize(
    ("data", "axes", "options"),
    [
        (PIXELS, "YXS", {"photometric": "rgb"}),
        (PLANAR, "SYX", {"photometric": "rgb", "planarconfig": "separate"}),
        (PLANAR, "CYX", {"photometric": "minisblack"}),
        (np.stack([PIXELS // 2, PIXELS, PIXELS // 3]), "ZYXS", {"photometric": "rgb"}),
    ],
    ids=["interleaved", "planar", "a page a channel", "focus stack"],
)
def test_ome_tiff(tmp_path, data, axes, options):
    halved = tuple(slice(None, None, 2 if axis in "YX" else 1) for axis in axes)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(data, tile=(256, 256), subifds=1, metadata={"axes": axes, **OME}, **options)
        tiff.write(data[halved], tile=(256, 256), subfiletype=1, **options)
    slide = s2p.open_slide(tmp_path / "a.ome.tif")
    assert (slide.name, slide.require_mpp()) == ("a", 0.5)
    assert np.array_equal(whole(slide), PIXELS)
    assert np.array_equal(slide.pyramid[1].compute(), PIXELS[::2, ::2])


@pytest.mark.parametrize(
    ("data", "axes", "version", "inside"),
    [
        (PLANAR, "cyx", "0.4", None),
        (PLANAR * np.uint16(257), "cyx", "0.5", None),
        (PIXELS, "yxc", "0.5", None),
        (PLANAR[None, :, None], "tczyx", "0.4", "0"),
    ],
)
def test_ome_zarr(tmp_path, data, axes, version, inside):
    slide = s2p.open_slide(write_zarr(tmp_path / "a.ome.zarr", data, axes, version, inside))
    assert (slide.name, slide.require_mpp(), len(slide.pyramid)) == ("a", 0.5, 2)
    assert np.array_equal(whole(slide), PIXELS)


@pytest.mark.parametrize(
    ("name", "write", "origin"),
    [
        ("a.scn", scanners.write_scn, scanners.ORIGIN),
        ("a.mrxs", scanners.write_mrxs, scanners.ORIGIN),
        ("a.BIF", scanners.write_bif, (0, 0)),
        ("a.tiff", scanners.write_philips, (0, 0)),
        ("a.dcm", scanners.write_dicom, (0, 0)),
    ],
)
def test_makers_formats_lie_at_their_bounds_on_white(tmp_path, name, write, origin):
    slide = s2p.open_slide(write(tmp_path / name, SQUARE))
    assert (slide.bounds, slide.require_mpp()) == ((*origin, 512, 512), 0.5)
    expected = np.pad(SQUARE, ((9, 9), (9, 9), (0, 0)), constant_values=255)
    assert np.array_equal(slide.read(origin[0] - 9, origin[1] - 9, 530, 530), expected)
    assert find_tissue(slide).cells.sum() == pytest.approx((512 // 16) ** 2, rel=0.03)


@pytest.mark.parametrize(
    ("name", "write", "kind"),
    [
        ("a.czi", scanners.write_czi, "Zeiss CZI"),
        ("a.tif", scanners.write_trestle, "Trestle TIFF"),
        ("a.tif", scanners.write_huron, "Huron TIFF"),
        ("a.svslide", scanners.write_sakura, "Sakura SVSLIDE"),
        ("a.avs", scanners.write_argos, "Argos AVS"),
        ("a.vms", scanners.write_vms, "Hamamatsu VMS"),
        ("a.vmu", scanners.write_vmu, "Hamamatsu VMU"),
        ("1.2.840.77", scanners.write_dicom, "DICOM WSI"),
    ],
)
def test_the_rest_of_openslides_formats_are_listed_and_read(tmp_path, name, write, kind):
    path = write(tmp_path / name, SQUARE)
    assert slides_under(tmp_path) == [path]
    slide = s2p.open_slide(path)
    assert (slide.format, slide.require_mpp()) == (kind, pytest.approx(0.5))
    assert np.abs(whole(slide).astype(int) - SQUARE).mean() < 1
    assert find_tissue(slide).cells.mean() > 0.95


def test_a_vms_slide_is_known_by_its_pictures(tmp_path):
    before = s2p.open_slide(scanners.write_vms(tmp_path / "a.vms", SQUARE)).content_hash
    (tmp_path / "right.jpg").write_bytes((tmp_path / "left.jpg").read_bytes())
    assert s2p.open_slide(tmp_path / "a.vms").content_hash != before


def test_a_roche_dp200_file_is_refused_as_such(tmp_path):
    with pytest.raises(s2p.Slide2PixelError, match="Roche DP200"):
        s2p.open_slide(scanners.write_dp200(tmp_path / "a.bif", SQUARE))


@pytest.mark.parametrize("subifds", [0, 1])
def test_a_page_for_each_colour_as_libvips_writes_it(tmp_path, subifds):
    xml = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0">'
        '<Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="700" SizeY="1100" SizeC="3" '
        'SizeZ="1" SizeT="1" PhysicalSizeX="0.5"></Pixels></Image></OME>'
    )
    options = {"tile": (256, 256), "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", ome=False) as tiff:
        for plane in PLANAR:
            tiff.write(plane, description=xml, subifds=subifds, **options)
            if subifds:
                tiff.write(plane[::2, ::2], subfiletype=1, **options)
    slide = s2p.open_slide(tmp_path / "a.ome.tif")
    assert (slide.require_mpp(), len(slide.pyramid)) == (0.5, 1 + subifds)
    assert np.array_equal(whole(slide), PIXELS)
    assert np.array_equal(slide.pyramid[-1].compute(), PIXELS[:: 1 + subifds, :: 1 + subifds])


def test_an_svs_with_a_title_in_gbk_is_read_as_by_openslide(tmp_path):
    path = making.write_svs(tmp_path / "a.svs", PIXELS)
    title = "肝脏切片 亖".encode("gbk").ljust(len("made for a test"))
    path.write_bytes(path.read_bytes().replace(b"made for a test", title))
    slide = s2p.open_slide(path)
    with openslide.OpenSlide(path) as oracle:
        assert slide.require_mpp() == float(oracle.properties["openslide.mpp-x"])
        assert len(slide.stored_levels) == oracle.level_count


def test_a_slide_in_many_files_is_known_by_all_of_them_and_listed_once(tmp_path):
    first = scanners.write_dicom(tmp_path / "1.dcm", SQUARE, "1.2.3")
    scanners.write_dicom(tmp_path / "0.dcm", SQUARE[::2, ::2], "1.2.3")
    other = scanners.write_dicom(tmp_path / "2.dcm", SQUARE[::-1])
    mirax = scanners.write_mrxs(tmp_path / "b.mrxs", SQUARE)
    store = write_zarr(tmp_path / "c.zarr", PLANAR, "cyx")
    Image.fromarray(SQUARE).save(tmp_path / "preview.png")
    assert slides_under(tmp_path) == [first, other, mirax, store]
    hashes = [s2p.open_slide(tmp_path / f"{n}.dcm").content_hash for n in range(3)]
    assert hashes[0] == hashes[1] != hashes[2]
    mirax.with_suffix("").rename(tmp_path / "elsewhere")
    with pytest.raises(s2p.Slide2PixelError, match="needs its folder"):
        s2p.open_slide(mirax)


def test_a_slide_reads_right_in_another_process(tmp_path):
    slide = s2p.open_slide(scanners.write_bif(tmp_path / "a.bif", SQUARE))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert np.array_equal(pool.apply(slide.read, (0, 0, 512, 512)), SQUARE)


@pytest.mark.parametrize("name", ["a.PNG", "a.tif"])
def test_what_is_transparent_is_white(tmp_path, name):
    rgba = np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)])
    rgba[:100] = 0
    Image.fromarray(rgba).save(tmp_path / name)
    pixels = whole(s2p.open_slide(tmp_path / name))
    assert (pixels[:100] == 255).all()
    assert np.array_equal(pixels[100:], PIXELS[100:])


def test_a_jpeg_needs_its_pixel_size_given_and_must_be_whole(tmp_path):
    path = tmp_path / "a.jpeg"
    Image.fromarray(PIXELS).save(path, quality=95, dpi=(9600, 9600))
    assert s2p.open_slide(path).mpp is None
    assert np.array_equal(whole(s2p.open_slide(path, mpp=0.5)), imagecodecs.imread(path))
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(s2p.Slide2PixelError, match="damaged"):
        whole(s2p.open_slide(path))


@pytest.mark.parametrize(
    ("compression", "keep"),
    [("jpeg", 0), ("jpeg", 0.5), ("jpeg", 0.99), ("jpeg2000", 0.5), ("lzw", 0.5)],
)
def test_a_partly_lost_tile_is_an_error(tmp_path, keep, compression):
    path = making.write_slide(tmp_path / "a.tif", PIXELS, compression=compression)
    making.spoil_tile(path, 0, keep)
    with pytest.raises(s2p.Slide2PixelError, match="damaged"):
        whole(s2p.open_slide(path))


def test_a_block_lost_from_the_overview_is_made_again(tmp_path):
    path = making.write_slide(tmp_path / "a.tif", PIXELS, levels=(1, 2))
    store = write_zarr(tmp_path / "a.zarr", PLANAR, "cyx")
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[1].tags["TileByteCounts"].overwrite((0, *tiff.pages[1].databytecounts[1:]))
    shutil.rmtree(store / "s1" / "c")
    halved = np.asarray(Image.fromarray(PIXELS).reduce(2), int)
    for damaged in (path, store):
        assert np.abs(s2p.open_slide(damaged).pyramid[1].compute() - halved).max() <= 1


def test_a_zarr_that_lost_one_colour_is_damaged(tmp_path):
    shutil.rmtree(write_zarr(tmp_path / "a.zarr", PLANAR, "cyx") / "s0" / "c" / "2")
    with pytest.raises(s2p.Slide2PixelError, match="colours is missing"):
        whole(s2p.open_slide(tmp_path / "a.zarr"))


def test_aperios_ycbcr_jpeg_2000_agrees_with_openslide(tmp_path):
    stream = imagecodecs.jpeg2k_encode(
        np.asarray(Image.fromarray(SQUARE).convert("YCbCr")), codecformat="J2K", mct=False
    )
    options = {"shape": SQUARE.shape, "dtype": "u1", "tile": (512, 512), "photometric": "rgb"}
    options |= {"description": "Aperio Image\n|MPP = 0.5", "metadata": None}
    tifffile.imwrite(tmp_path / "a.svs", iter([stream]), compression=33003, **options)
    with openslide.OpenSlide(tmp_path / "a.svs") as oracle:
        expected = np.asarray(oracle.read_region((0, 0), 0, (512, 512)), int)[..., :3]
    assert np.abs(whole(s2p.open_slide(tmp_path / "a.svs")) - expected).mean() < 1


DARK = (255 - PIXELS) * np.array([0, 0.6, 0.1], np.float32)


@pytest.mark.parametrize(
    ("data", "axes", "reason"),
    [
        (PIXELS[..., 1], "YX", "one channel"),
        (PIXELS[..., 1] * np.uint16(9), "YX", "one channel"),
        (PLANAR[[0, 1, 2, 0, 1]], "CYX", "5 channels"),
        (DARK.astype(np.uint8), "YXS", "fluorescence"),
        (np.stack([PIXELS] * 2), "TYXS", "holds 2 images"),
    ],
)
def test_other_images_can_be_viewed_but_not_scored(tmp_path, data, axes, reason):
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata={"axes": axes, **OME})
    slide = s2p.open_slide(tmp_path / "a.ome.tif")
    assert whole(slide).std() > 5
    with pytest.raises(s2p.Slide2PixelError, match=reason):
        find_tissue(slide)


def test_a_second_scan_in_a_file_is_not_passed_over(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(PIXELS[:900], metadata={"Name": "macro image"})
        tiff.write(PIXELS, metadata=OME)
        tiff.write(PIXELS[:1000], metadata=OME)
    slide = s2p.open_slide(tmp_path / "a.ome.tif")
    assert (slide.height, slide.mpp) == (1100, 0.5)
    assert "holds 2 images" in slide.unscorable


@pytest.mark.parametrize(
    ("side", "options", "message"),
    [
        (2_000_000, {}, "1,000,000 px a side"),
        (50_000, {}, "too few tiles"),
        (50_000, {"tile": None, "rowsperstrip": 1100}, "in one piece"),
    ],
)
def test_a_header_past_the_limits_is_refused(tmp_path, side, options, message):
    path = making.write_slide(tmp_path / "a.tif", PIXELS, **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in tiff.pages[0].tags.values():
            if tag.name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                tag.overwrite(side)
    with pytest.raises(s2p.Slide2PixelError, match=message):
        s2p.open_slide(path)


def test_a_png_past_the_limits_is_refused(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    data = imagecodecs.png_encode(SQUARE.copy())
    checked = header + struct.pack(">I", imagecodecs.zlib_crc32(header))
    (tmp_path / "a.png").write_bytes(data[:12] + checked + data[33:])
    with pytest.raises(s2p.Slide2PixelError, match="in one piece"):
        s2p.open_slide(tmp_path / "a.png")


@making.needs_shared
def test_real_ome_tiff_and_ndpi():
    ome = s2p.open_slide(making.SHARED / "slides" / "OS-1-detail.ome.tif")
    assert ome.mpp == pytest.approx(0.227, abs=1e-3)
    assert np.array_equal(whole(ome), tifffile.imread(ome.path))
    ndpi = s2p.open_slide(making.SHARED / "slides" / "test3-TRITC 2 (560).ndpi")
    assert np.abs(whole(ndpi).astype(np.int16) - tifffile.imread(ndpi.path)).mean() < 0.5
    with openslide.OpenSlide(ndpi.path) as oracle:
        expected = np.asarray(oracle.read_region((0, 0), 2, oracle.level_dimensions[2]))
    assert np.array_equal(ndpi.pyramid[2].compute(), expected[..., :3])
    with pytest.raises(s2p.Slide2PixelError, match="fluorescence"):
        find_tissue(ndpi)
