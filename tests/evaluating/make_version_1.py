"""Write version-1.tar.xz. Run it in an empty folder, with release 481fa38 and its tests.

The archive leaves out what is large: the U-Net's weights, the familiar tiles and the report. The
summary's path of the model is made relative.
"""

import tarfile
from pathlib import Path

import napari_slide2pixel as s2p
from tests import making

KEPT = ["model/model.json", "model/head.safetensors", "segmenter/segmenter.json", "evaluation"]


def write():
    manifest = making.write_study(Path("study"))
    s2p.train_model(
        manifest, "model", lesion="necrosis", head="linear", tile_size=making.TILE, synthetic=True
    )
    s2p.train_segmenter(
        manifest, "segmenter", hold_out="S3", epochs=1, crop=64, tile_size=making.TILE
    )
    making.write_slide(Path("unseen.tif"), making.unseen_pixels())
    making.write_geojson(Path("unseen.geojson"), (making.FOCUS, "Necrosis"))
    Path("m.csv").write_text("slide,annotations\nunseen.tif,unseen.geojson\n")
    s2p.evaluate("m.csv", s2p.load_model("model"), "evaluation", sample=1)


def pack():
    summary = Path("evaluation/summary.json")
    summary.write_text(summary.read_text().replace(f"{Path.cwd()}/", ""))

    def anonymous(entry):
        if not entry.name.endswith("report.html"):
            return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)
        return None

    with tarfile.open("version-1.tar.xz", "w:xz") as archive:
        for name in KEPT:
            archive.add(name, filter=anonymous)


if __name__ == "__main__":
    write()
    pack()
