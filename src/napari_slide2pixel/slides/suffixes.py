"""The extensions of scanners' formats, and the name that is left of a file without one."""

from pathlib import Path

TIFF = (
    *(".ome.tiff", ".ome.tif", ".ome.btf", ".svs", ".qptiff"),
    *(".tiff", ".tif", ".btf", ".tf8", ".tf2", ".ptif", ".ptiff"),
)
VENDOR = {
    ".ndpi": "Hamamatsu NDPI",
    ".vms": "Hamamatsu VMS",
    ".vmu": "Hamamatsu VMU",
    ".mrxs": "3DHistech MRXS",
    ".scn": "Leica SCN",
    ".bif": "Ventana BIF",
    ".czi": "Zeiss CZI",
    ".svslide": "Sakura SVSLIDE",
    ".avs": "Argos AVS",
    ".dcm": "DICOM WSI",
    ".dicom": "DICOM WSI",
}
ZARR = (".ome.zarr", ".zarr")
PICTURE = (".png", ".jpg", ".jpeg")
NOT_READ = {
    ".vsi": "Olympus VSI",
    ".oir": "Olympus OIR",
    ".oib": "Olympus OIB",
    ".oif": "Olympus OIF",
    ".isyntax": "Philips iSyntax",
    ".i2syntax": "Philips i2Syntax",
    ".nd2": "Nikon ND2",
    ".lif": "Leica LIF",
    ".lof": "Leica LOF",
    ".zvi": "Zeiss ZVI",
    ".kfb": "KFBIO KFB",
    ".kfbf": "KFBIO KFBF",
    ".sdpc": "Sqray SDPC",
    ".mds": "Motic MDS",
    ".mdsx": "Motic MDSX",
    ".tmap": "UNIC TMAP",
    ".tron": "InteMedic TRON",
    ".dmetrix": "DMetrix",
    ".zyp": "WinMedic ZYP",
    ".vsf": "VMscope VSF",
    ".ims": "Imaris IMS",
    ".iris": "Iris",
    ".dzi": "Deep Zoom DZI",
    ".szi": "Deep Zoom SZI",
    ".ozx": "zipped OME-Zarr",
    ".zarr.zip": "zipped OME-Zarr",
    **dict.fromkeys((".jp2", ".j2k", ".jpx", ".jpf"), "JPEG 2000 (JP2)"),
}
"""Scans all the same, which must not drop out of a study unseen."""

_ALL = (*TIFF, *VENDOR, *ZARR, *PICTURE, *NOT_READ)


def known_suffix(path: Path) -> str:
    """Return a scan's or picture's extension in lower case; for any other file, nothing."""
    name = path.name.lower()
    return next((suffix for suffix in _ALL if name.endswith(suffix)), "")


def has_no_suffix(path: Path) -> bool:
    """Tell whether a name has no extension. The end of a DICOM file's dotted number is none."""
    return not path.suffix or path.suffix[1:].isdigit()


def printable(name: str) -> str:
    """Return a file name as text, with each byte that is not UTF-8 spelled out as a number."""
    if not any("\ud800" <= letter <= "\udfff" for letter in name):
        return name
    return "".join(letter if letter.isprintable() else _spelled(letter) for letter in name)


def _spelled(letter: str) -> str:
    number = f"{ord(letter):04X}".removeprefix("DC")  # Python holds such a byte as DC00 + byte
    return f"«{number}»"
