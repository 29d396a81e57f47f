"""Write version-1.tar.xz with the release that stored format version 1, which is commit 481fa38.

    PYTHONPATH=CHECKOUT_OF_481fa38/src python tests/stored/make_version_1.py

The slides are synthetic. That release writes every file but the hand edits in verdicts.csv. Only
the hidden layers of the paper's head are narrowed, from 25 MB.
"""

import csv
import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import shapely
import tifffile
from napari_slide2pixel.results.review import Verdict
from napari_slide2pixel.study.saved import SavedStudy

import napari_slide2pixel as s2p
from napari_slide2pixel.demo.liver import Stain, blob, draw_liver
from napari_slide2pixel.training import mlp

TILE = 128


def write_slide(path, tiles, has_lesion, seed):
    rng, size = np.random.default_rng(seed), (tiles * TILE, TILE)
    foci = [blob(rng, TILE / 2, TILE / 2, 44)] if has_lesion else []
    pixels = draw_liver(rng, size, shapely.box(-9, -9, 999, 999), foci, Stain(1, 1))
    path.parent.mkdir(exist_ok=True)
    scale = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(path, pixels, tile=(TILE, TILE), compression="jpeg", metadata=None, **scale)


def train(folder):
    rows = ["slide,label,study"]
    for n in range(32):
        write_slide(folder / "training" / f"{n}.tif", 1, n % 2, seed=n)
        rows.append(f"{n}.tif,{n % 2},S{n // 8}")
    (manifest := folder / "training" / "manifest.csv").write_text("\n".join(rows))
    mlp.HIDDEN_WIDTHS = (8, 4)
    for head in ("mlp", "linear"):
        s2p.train_model(
            manifest, folder / head, lesion="necrosis", head=head, tile_size=TILE, synthetic=True
        )
        (folder / head / "report.html").unlink(missing_ok=True)
    shutil.rmtree(manifest.parent)


def score(folder):
    rows = ["slide,study,dose"]
    for n, dose in enumerate(("Control", "Control", "High", "High"), 1):
        write_slide(folder / "slides" / f"00{n}.tif", 3, dose == "High", seed=100 + n)
        rows.append(f"slides/00{n}.tif,T,{dose}")
    (folder / "study.csv").write_text("\n".join(rows) + "\n")
    s2p.score_study(folder / "study.csv", s2p.load_model(folder / "mlp"), folder / "results")
    slide = s2p.open_slide(folder / "slides" / "003.tif")
    models = {head: s2p.load_model(folder / head) for head in ("mlp", "linear")}
    return {head: s2p.score_slide(slide, model).logits.tolist() for head, model in models.items()}


def read(folder):
    study = SavedStudy(folder / "results")
    records, review = study.results.records, study.review
    study.explain_top(records["003"], study.places.open(records["003"]), 1, lambda *step: None)
    for name, verdict, grade in (
        ("001", "unsure", ""),
        ("001", "no lesion", ""),
        ("003", "lesion", "mild"),
        ("004", "lesion", "minimal"),
    ):
        content = records[name].content_hash
        review.verdicts.add(
            Verdict(slide=name, verdict=verdict, grade=grade, reader="R", content_hash=content)
        )
    review.dismiss("004", study.results.scores("004").top(1)[0], "R")

    sheet = review.verdicts.path
    rows = list(csv.DictReader(sheet.read_text().splitlines()))
    rows[2] |= {"grade": "marked", "checked by": "Q"}
    rows[3] |= {"verdict": "no lesion", "grade": "", "note": "a fold"}
    rows.append({"slide": "002", "verdict": "unsure", "note": "typed in"})
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[2]))
        writer.writeheader()
        writer.writerows(rows)
    review.refresh()
    return [
        [each.record.name, each.record.score, each.model_score, each.verdict_text, each.note]
        for each in review.slides()
    ]


def anonymous(member):
    member.uname = member.gname = ""
    return None if member.name.endswith(".lock") else member


with tempfile.TemporaryDirectory() as temporary:
    study = Path(temporary)
    train(study)
    shown = {"logits of 003": score(study), "slides": read(study)}
    (study / "shown.json").write_text(json.dumps(shown, indent=2))
    with tarfile.open(Path(__file__).with_name("version-1.tar.xz"), "w:xz") as archive:
        archive.add(study, ".", filter=anonymous)
