"""The least that OpenSlide accepts as each maker's format. Pixels are 512 x 512, 0.5 µm."""

import struct

import imagecodecs
import pydicom
import tifffile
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


def write_scn(path, pixels):
    x, y = (500 * each for each in ORIGIN)
    description = f"""<?xml version="1.0"?>
    <scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="1000000" sizeY="500000"><barcode>YQ==</barcode><image>
    <creationDate>2026</creationDate><device model="m" version="1"/>
    <pixels><dimension sizeX="{SIDE}" sizeY="{SIDE}" r="0" ifd="0"/></pixels>
    <view sizeX="{500 * SIDE}" sizeY="{500 * SIDE}" offsetX="{x}" offsetY="{y}"/>
    <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
    <illuminationSettings><numericalAperture>0.4</numericalAperture>
    <illuminationSource>brightfield</illuminationSource>
    </illuminationSettings></scanSettings></image></collection></scn>"""
    return write_tiff(path, pixels, description, resolution=(2e4, 2e4), resolutionunit=3)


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
