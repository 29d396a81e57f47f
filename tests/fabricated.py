"""Results folders that are written directly, with no network, for tests of what reads them."""

import numpy as np
import shapely

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.card import EncoderCard
from napari_slide2pixel.files.storage import write_record
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.results.folder import CARD_COPY_FILE, ResultsFolder
from napari_slide2pixel.results.records import Run, SlideRecord
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.tissue.plan import Coverage
from tests import making
from tests.making import TILE

CARD = ModelCard(
    lesion="necrosis",
    encoder=EncoderCard(source="none", sha256="0"),
    head="linear",
    head_sha256="0",
    tile_size=TILE,
    mpp=0.5,
)


def scores(top_logit):
    """Return the scores of two tiles side by side. The second is the top one."""
    grid, logits = [Tile(0, 0, TILE), Tile(TILE, 0, TILE)], np.array([-9.0, top_logit])
    return Scores(grid, logits, np.ones(2, bool), Coverage(1, False, np.zeros((1, 2), bool), TILE))


def write_slide(path, seed=0):
    """Write a slide of two tiles."""
    return making.write_slide(path, making.liver(2 * TILE, TILE, seed=seed))


def write_results(folder, slides):
    """Take (a slide's path, its top logit, its manifest's columns) for each slide."""
    run = Run(
        model=str(folder.parent / "no model"),
        model_sha256=CARD.head_sha256,
        lesion=CARD.lesion,
        caption=CARD.caption(),
        settings={"exact": False},
    )
    with ResultsFolder.writing(folder, run) as results:
        write_record(folder / CARD_COPY_FILE, CARD)
        for path, logit, columns in slides:
            slide, own, outlines = s2p.open_slide(path), scores(logit), path.with_suffix(".geojson")
            record = SlideRecord(
                name=slide.name,
                path=str(path),
                status="scored",
                logit=own.slide_logit,
                tiles=len(own.grid),
                scored_share=1,
                share_above_half=own.share_above_half,
                mpp=slide.mpp,
                size=(slide.width, slide.height),
                bounds=slide.bounds,
                content_hash=slide.content_hash,
                annotations=str(outlines) if outlines.exists() else None,
                columns=columns,
            )
            results.save(record, own)
        results.write_ranking()
    return folder


def write_study(folder):
    """Write the results of ten slides, 00000 to 00009, whose scores rise with their dose."""
    slides = []
    for number in range(10):
        columns = {"study": "S0", "dose": ("Control", "Low", "High")[number * 3 // 10]}
        path = write_slide(folder / "scans" / f"{number:05d}.tif", seed=number)
        slides.append((path, number - 5.5, columns))
    return write_results(folder / "results", slides)


def write_three(folder):
    """Write the results of three annotated slides, a, b and c, in that order of rank."""
    slides = []
    for number, name in enumerate("abc"):
        path = write_slide(folder / f"{name}.tif", seed=number)
        making.write_geojson(folder / f"{name}.geojson", (shapely.box(10, 10, 60, 60), "Necrosis"))
        slides.append((path, 1.0 - number, {"dose": str(number)}))
    return write_results(folder / "results", slides)
