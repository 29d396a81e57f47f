"""The least that OpenSlide accepts as each maker's format. Pixels are 512 x 512, 0.5 µm."""

import io
import sqlite3
import struct
from contextlib import closing

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom.encaps import encapsulate
from pydicom.uid import generate_uid

SIDE, BLOCK = 512, 256
ORIGIN = (768, 256)
"""Where the pixels lie in the formats that have scanned bounds."""


def blocks(pixels):
    return [pixels[y : y + BLOCK, x : x + BLOCK] for y in (0, BLOCK) for x in (0, BLOCK)]


def write_tiff(path, pixels, description, **options):
    options |= {"tile": (BLOCK, BLOCK), "compression": "zlib", "metadata": None}
    tifffile.imwrite(path, pixels, description=description, **options)
    return path


def write_scn(path, pixels, corners=(ORIGIN,)):
    """Write the pixels as a scene at each corner."""
    images = "".join(_scn_image(500 * x, 500 * y) for x, y in corners)
    if len(corners) > 1:  # then OpenSlide wants a macro image, which spans the glass
        images += _scn_image(0, 0, 1_000_000, 500_000)
    description = f"""<?xml version="1.0"?>
    <scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="1000000" sizeY="500000"><barcode>YQ==</barcode>{images}</collection></scn>"""
    return write_tiff(path, pixels, description, resolution=(2e4, 2e4), resolutionunit=3)


def _scn_image(x, y, width=500 * SIDE, height=500 * SIDE):
    return f"""<image>
    <creationDate>2026</creationDate><device model="m" version="1"/>
    <pixels><dimension sizeX="{SIDE}" sizeY="{SIDE}" r="0" ifd="0"/></pixels>
    <view sizeX="{width}" sizeY="{height}" offsetX="{x}" offsetY="{y}"/>
    <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
    <illuminationSettings><numericalAperture>0.4</numericalAperture>
    <illuminationSource>brightfield</illuminationSource>
    </illuminationSettings></scanSettings></image>"""


def write_bif(path, pixels):
    scanner = b'<iScan Magnification="20" ScanRes="0.5"/>'
    tags = [(700, "B", len(scanner), scanner, True)]
    write_tiff(path, pixels[:64, :64], "Label Image", extratags=tags, bigtiff=True)
    return write_tiff(path, pixels, "level=0 mag=20 quality=90", append=True)


def write_philips(path, pixels):
    spacing = '<Attribute Name="DICOM_PIXEL_SPACING">"0.0005" "0.0005"</Attribute>'
    description = f"""<DataObject ObjectType="DPUfsImport">
    <Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">
    <Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{spacing}
    <Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>
    <DataObject ObjectType="PixelDataRepresentation">{spacing}</DataObject></Array></Attribute>
    </DataObject></Array></Attribute></DataObject>"""
    return write_tiff(path, pixels, description, software="Philips DP v1.0")


def write_mrxs(path, pixels):
    folder = path.with_suffix("")
    folder.mkdir()
    path.write_bytes(imagecodecs.jpeg_encode(pixels[::8, ::8].copy()))
    (folder / "Slidedat.ini").write_text(
        "[GENERAL]\nSLIDE_ID=abc\nIMAGENUMBER_X=8\nIMAGENUMBER_Y=4\nOBJECTIVE_MAGNIFICATION=20\n"
        "[HIERARCHICAL]\nINDEXFILE=Index.dat\nHIER_COUNT=1\nHIER_0_NAME=Slide zoom level\n"
        "HIER_0_COUNT=1\nHIER_0_VAL_0_SECTION=ZOOM\nNONHIER_COUNT=1\nNONHIER_0_NAME=Other\n"
        "NONHIER_0_COUNT=1\nNONHIER_0_VAL_0=Other\n[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        "[ZOOM]\nOVERLAP_X=0\nOVERLAP_Y=0\nMICROMETER_PER_PIXEL_X=0.5\nMICROMETER_PER_PIXEL_Y=0.5\n"
        "IMAGE_FORMAT=PNG\nIMAGE_FILL_COLOR_BGR=0\nIMAGE_CONCAT_FACTOR=0\n"
        f"DIGITIZER_WIDTH={BLOCK}\nDIGITIZER_HEIGHT={BLOCK}\n"
    )
    data, entries = b"", []
    for place, block in zip((11, 12, 19, 20), blocks(pixels), strict=True):
        packed = imagecodecs.png_encode(block.copy())
        entries += [place, len(data), len(packed), 0]
        data += packed
    (folder / "Data0000.dat").write_bytes(data)
    # The two roots, the level's record, an empty first page, then the page of four images.
    numbers = [16, 0, 20, 0, 28, 4, 0, *entries]
    (folder / "Index.dat").write_bytes(b"01.02abc" + struct.pack(f"<{len(numbers)}i", *numbers))
    return path


def write_dicom(path, pixels, series=None):
    measures, shared, image = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing = [0.0005 * SIDE / len(pixels)] * 2
    shared.PixelMeasuresSequence = [measures]
    frames = blocks(pixels) if len(pixels) == SIDE else [pixels]
    image.update(
        {
            "SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage,
            "SOPInstanceUID": generate_uid(),
            "SeriesInstanceUID": series or generate_uid(),
            "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            "DimensionOrganizationType": "TILED_FULL",
            "SharedFunctionalGroupsSequence": [shared],
            "PhotometricInterpretation": "RGB",
            "NumberOfFrames": len(frames),
            "PixelData": b"".join(frame.tobytes() for frame in frames),
        }
        | dict.fromkeys(("TotalPixelMatrixColumns", "TotalPixelMatrixRows"), len(pixels))
        | {"Rows": BLOCK, "Columns": BLOCK, "SamplesPerPixel": 3, "PlanarConfiguration": 0}
        | {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0}
    )
    image.file_meta = pydicom.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    image.save_as(path, enforce_file_format=True)
    return path


def write_dicom_level(path, pixels, mpp, *, ycbcr=False):
    """Write a level of series 1.2.3, of any size, in lossless JPEG 2000 if `ycbcr`."""
    image = pydicom.dcmread(write_dicom(path, np.zeros((SIDE, SIDE, 3), np.uint8), "1.2.3"))
    image.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing = [mpp / 1000] * 2
    image.TotalPixelMatrixRows, image.TotalPixelMatrixColumns = pixels.shape[:2]
    whole = padded(np.asarray(Image.fromarray(pixels).convert("YCbCr")) if ycbcr else pixels)
    frames = [
        whole[y : y + BLOCK, x : x + BLOCK].copy()
        for y in range(0, whole.shape[0], BLOCK)
        for x in range(0, whole.shape[1], BLOCK)
    ]
    image.NumberOfFrames, image.PixelData = len(frames), b"".join(map(bytes, frames))
    if ycbcr:
        streams = [imagecodecs.jpeg2k_encode(each, codecformat="j2k", mct=False) for each in frames]
        image.PhotometricInterpretation, image.PixelData = "YBR_ICT", encapsulate(streams)
        image["PixelData"].is_undefined_length = True
        image.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000
    image.save_as(path)
    return path


def padded(pixels):
    rest = [(0, -side % BLOCK) for side in pixels.shape[:2]]
    return np.pad(pixels, [*rest, (0, 0)], constant_values=255)


def write_trestle(path, pixels):
    """Each tile repeats the last 32 px of the one before."""
    repeated = np.r_[0:256, 224:480, 448:512]
    options = {"software": "MedScan", "resolution": (0.5, 0.5)}
    return write_tiff(path, pixels[repeated][:, repeated], "OverlapsXY= 32 32", **options)


def write_argos(path, pixels):
    """A stack of three planes, with the pixels in the middle one."""
    stack = "<Argos.Scan.Metadata><MinZ>-1</MinZ><MaxZ>1</MaxZ></Argos.Scan.Metadata>"
    options = {"extratags": [(65000, "s", 0, stack, True)], "append": True}
    for plane in (pixels // 2, pixels, pixels // 3):
        write_tiff(path, plane, None, resolution=(2e4, 2e4), resolutionunit=3, **options)
    return path


def write_huron(path, pixels):
    options = {"extratags": [(271, "s", 0, "Huron LE176", True)], "resolutionunit": 3}
    return write_tiff(path, pixels, "Resolution = 0.5", resolution=(2e4, 2e4), **options)


def jpeg(pixels, **options):
    Image.fromarray(pixels).save(
        file := io.BytesIO(), "JPEG", quality=100, subsampling=0, **options
    )
    return file.getvalue()


def write_sakura(path, pixels):
    rows = [("++MagicBytes", b"SVGigaPixelImage"), ("++VersionBytes", b"1")]
    rows += [("Header", struct.pack("<5I", SIDE, SIDE, SIDE, 8, 1))]
    rows += [(f"T;0|0;1;{colour};0", jpeg(pixels[..., colour])) for colour in range(3)]
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            """CREATE TABLE DataManagerSQLiteConfigXPO AS SELECT 'pieces' AS TableName;
            CREATE TABLE SVSlideDataXPO AS SELECT 1 AS OID;
            CREATE TABLE SVHRScanDataXPO AS SELECT 1 AS ParentSlide, 0.0005 AS ResolutionMmPerPix;
            CREATE TABLE pieces (id TEXT, data BLOB);"""
        )
        database.executemany("INSERT INTO pieces VALUES (?, ?)", rows)
    return path


_SIZE_KEYS = f"PhysicalWidth={500 * SIDE}\nPhysicalHeight={500 * SIDE}\nNoLayers=1\n"


def write_vms(path, pixels):
    parts = {"left": pixels[:, :BLOCK], "right": pixels[:, BLOCK:], "map": pixels[::8, ::8]}
    for name, part in parts.items():
        path.with_name(f"{name}.jpg").write_bytes(jpeg(part, restart_marker_rows=1))
    path.write_text(
        f"[Virtual Microscope Specimen]\n{_SIZE_KEYS}NoJpegColumns=2\nNoJpegRows=1\n"
        "ImageFile=left.jpg\nImageFile(1,0)=right.jpg\nMapFile=map.jpg\n"
    )
    return path


def write_vmu(path, pixels):
    for name, part in {"image": pixels, "map": pixels[::8, ::8]}.items():
        header = struct.pack("<2s2x3i8xi", b"GN", len(part), len(part), len(part), 28)
        path.with_name(f"{name}.ngr").write_bytes(header + (part.astype("<u2") << 4).tobytes())
    path.write_text(
        f"[Uncompressed Virtual Microscope Specimen]\n{_SIZE_KEYS}BitsPerPixel=36\n"
        "PixelOrder=RGB\nImageFile=image.ngr\nMapFile=map.ngr\n"
    )
    return path


def write_czi(path, pixels, corners=((0, 0),)):
    """Write the pixels as a scene at each corner."""

    def segment(name, content):
        return struct.pack("<16sqq", name, len(content), len(content)) + content

    body, entries, start = b"", b"", 32 + 512
    for scene, (x, y) in enumerate(corners):
        axes = [(b"X", x, SIDE), (b"Y", y, SIDE), (b"S", scene, 1), (b"M", 0, 1)]
        entry = struct.pack("<2siqii6xi", b"DV", 3, start + len(body), 0, 0, len(axes))
        entry += b"".join(struct.pack("<4siifi", *axis, 0, axis[2]) for axis in axes)
        head = (struct.pack("<iiq", 0, 0, pixels.size) + entry).ljust(256, b"\0")
        body += segment(b"ZISRAWSUBBLOCK", head + pixels[..., ::-1].tobytes())
        entries += entry
    width, height = np.max(corners, axis=0) + SIDE
    scales = "".join(f'<Distance Id="{axis}"><Value>5e-7</Value></Distance>' for axis in "XY")
    xml = (
        f"<ImageDocument><Metadata><Information><Image><SizeX>{width}</SizeX><SizeY>{height}"
        f"</SizeY><SizeS>{len(corners)}</SizeS></Image></Information><Scaling><Items>{scales}"
        "</Items></Scaling></Metadata></ImageDocument>"
    ).encode()
    places = []
    for name, content in (
        (b"ZISRAWDIRECTORY", struct.pack("<i124x", len(corners)) + entries),
        (b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml),
        (b"ZISRAWATTDIR", bytes(256)),
    ):
        places.append(start + len(body))
        body += segment(name, content)
    header = struct.pack("<i48xqq4xq", 1, *places).ljust(512, b"\0")
    path.write_bytes(segment(b"ZISRAWFILE", header) + body)
    return path


def write_dp200(path, pixels):
    """Its tiles are joined leftwards, where older Ventana scanners go right."""
    joins = b"""<EncodeInfo><SlideStitchInfo>
    <ImageInfo AOIScanned="1" Width="256" Height="256" NumRows="2" NumCols="2" Pos-X="0" Pos-Y="0">
    <TileJointInfo Direction="LEFT" Tile1="1" Tile2="2" OverlapX="0" OverlapY="0" Confidence="99"/>
    </ImageInfo></SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin>
    </EncodeInfo>"""
    scanner = b'<iScan Magnification="20" ScanRes="0.5" ScannerModel="VENTANA DP 200"/>'
    for description, xml in (("Label Image", scanner), ("level=0 mag=20 quality=90", joins)):
        tags = [(700, "B", len(xml), xml, True)]
        write_tiff(path, pixels, description, extratags=tags, bigtiff=True, append=True)
    return path
