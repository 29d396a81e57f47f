import pytest

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.manifest import labels_of, read_manifest

CLEAN = "slide,label,study,mpp,id\nfoie é.svs,1,S1,0.5,00123\nsub/b.svs,0,S1,,7\nc.svs,,S2,,8\n"


def read(tmp_path, content):
    path = tmp_path / "manifest.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifest(path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("slide,label", " Slide , LABEL").replace("0,S1", "No,s1"),
        CLEAN.replace("sub/", "sub\\"),
        "Liver study, 2026\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
    ],
    ids=["clean", "semicolons", "utf-16", "cp1252", "bom", "case", "backslash", "title"],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, content):
    entries = read(tmp_path, content)
    assert [(entry.path, entry.study, entry.mpp, entry.columns["id"]) for entry in entries] == [
        (tmp_path / "foie é.svs", "S1", 0.5, "00123"),
        (tmp_path / "sub" / "b.svs", "S1", None, "7"),
        (tmp_path / "c.svs", "S2", None, "8"),
    ]
    assert labels_of(entries) == [1, 0, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named slide"),
        ("file,label\na.svs,1\n", "header reads: file, label"),
        ("slide,label\n", "lists no slides"),
        ("slide,label,Label\na.svs,1,0\n", "two columns"),
        ("slide,label\na,b.svs,1\n", "Row 2"),
        ("slide,label\n,1\n", "no slide in row 2"),
        ("slide,label\na.svs,maybe\n", "'maybe' in row 2"),
        ("slide,label,mpp\na.svs,1,fine\n", "'fine' in row 2"),
    ],
)
def test_a_fault_is_named(tmp_path, content, message):
    with pytest.raises(Slide2PixelError, match=message):
        labels_of(read(tmp_path, content))
