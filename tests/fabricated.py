"""Results folders that are written directly, with no network, for tests of what reads them."""

from dataclasses import replace

import numpy as np
import shapely

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.card import EncoderCard
from napari_slide2pixel.files.storage import write_record
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.models.card import Lesion, ModelCard, Pooling
from napari_slide2pixel.results.foci import Foci, Focus
from napari_slide2pixel.results.folder import CARD_COPY_FILE, ResultsFolder
from napari_slide2pixel.results.lesions import colour_at
from napari_slide2pixel.results.records import Run, SlideRecord
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.review.verdicts import Review
from napari_slide2pixel.tissue.coverage import Coverage
from tests import making
from tests.making import TILE

CARD = ModelCard(
    lesions=(Lesion(name="necrosis"),),
    encoder=EncoderCard(source="none", sha256="0"),
    head="linear",
    head_sha256="0",
    tile_size=TILE,
    mpp=0.5,
)
CELL_CARD = CARD.model_copy(
    update={
        "head": "cells",
        "lesions": (Lesion(name="necrosis", pooling=Pooling(cells=8, window=3, healthy_logit=-9)),),
    }
)
_WHOLE = Coverage(1, False, np.zeros((1, 2), bool), TILE)


def scores(top_logit):
    """Return the scores of two tiles side by side. The second is the top one."""
    grid, logits = [Tile(0, 0, TILE), Tile(TILE, 0, TILE)], np.array([-9.0, top_logit])
    return Scores(grid, logits, np.ones(2, bool), _WHOLE, lesion=CARD.lesion)


def outlined_scores(foci, columns=2, rows=1, mpp=0.5):
    """Return a cell model's scores of a grid of tiles. Take (outline, logit) for each focus."""
    grid = [Tile(x * TILE, y * TILE, TILE) for y in range(rows) for x in range(columns)]
    squares = shapely.STRtree([shapely.box(x, y, x + TILE, y + TILE) for x, y, _ in grid])
    found = []
    for outline, logit in sorted(foci, key=lambda each: -each[1]):
        x, y = (int(along) // 16 * 16 for along in outline.representative_point().coords[0])
        touched = {grid[index]: float(logit) for index in squares.query(outline, "intersects")}
        found.append(Focus(outline, outline.area * mpp**2 / 1e6, Tile(x, y, 16), touched))
    made = Foci(found, np.full(len(grid), -9.0), len(grid) * (TILE * mpp / 1000) ** 2)
    exact = np.ones(len(grid), bool)
    return Scores(grid, made.tile_logits(grid), exact, _WHOLE, lesion=CARD.lesion, foci=made)


def write_slide(path, seed=0):
    """Write a slide of two tiles."""
    return making.write_slide(path, making.liver(2 * TILE, TILE, seed=seed))


def write_results(folder, slides, card=CARD):
    """Take (a slide's path, its top logit or its scores, its manifest's columns) for each slide.

    With a card of several lesions, each slide has a list of scores.
    """
    run = Run(
        model=str(folder.parent / "no model"),
        model_sha256=card.head_sha256,
        lesions=card.lesion_names,
        caption=card.caption(),
        settings={"exact": False},
    )
    with ResultsFolder.writing(folder, run) as results:
        write_record(folder / CARD_COPY_FILE, card)
        for path, given, columns in slides:
            slide, outlines = s2p.open_slide(path), path.with_suffix(".geojson")
            given = given if isinstance(given, Scores | list) else scores(given)
            own, *others = given if isinstance(given, list) else [given]
            record = SlideRecord(
                name=slide.name,
                path=str(path),
                status="scored",
                tiles=len(own.grid),
                scored_share=own.coverage.share,
                mpp=slide.mpp,
                size=(slide.width, slide.height),
                bounds=slide.bounds,
                content_hash=slide.content_hash,
                annotations=str(outlines) if outlines.exists() else None,
                columns=columns,
                other_lesions=[each.figures for each in others],
                **own.figures,
            )
            results.save(record, [own, *others])
        Review(results).write_ranking()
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


FOCI = [(shapely.box(150, 20, 230, 100), 3), (shapely.box(20, 20, 60, 60), 1)]
"""Two foci, of 0.0016 and 0.0004 mm², one in each tile of `write_slide`."""


def write_outlined(folder):
    """Write a cell model's results of three slides: a has `FOCI`, b one focus and c none.

    The annotation of a covers the left half of its first focus, and as much again beside it.
    """
    slides = []
    for number, foci in enumerate((FOCI, [(FOCI[1][0], 2)], [])):
        path = write_slide(folder / f"{'abc'[number]}.tif", seed=number)
        slides.append((path, outlined_scores(foci), {"dose": str(2 - number)}))
    making.write_geojson(folder / "a.geojson", (shapely.box(110, 20, 190, 100), "Necrosis"))
    return write_results(folder / "results", slides, CELL_CARD)


def write_twelve(folder):
    """Write a cell model's results of three groups of four. 07 and 09 to 11 have foci."""
    slides = []
    for n in range(12):
        columns = {"study": "S0", "dose": ("Control", "Low", "High")[n // 4], "animal": f"A{n}"}
        foci = [(FOCI[0][0], n), FOCI[1]] if n in (7, 9, 10, 11) else []
        path = write_slide(folder / "scans" / f"{n:02d}.tif", seed=n)
        slides.append((path, outlined_scores(foci), columns | {"sex": "M", "organ": "liver"}))
    return write_results(folder / "results", slides, CELL_CARD)


def write_two_lesions(folder):
    """Write results of necrosis and steatosis: a has one focus of each, b steatosis, c neither."""
    second = CELL_CARD.lesions[0].model_copy(update={"name": "steatosis"})
    card, slides = CELL_CARD.model_copy(update={"lesions": (*CELL_CARD.lesions, second)}), []
    for n, (dead, fatty) in enumerate([(FOCI[:1], FOCI[1:]), ([], FOCI), ([], [])]):
        other = replace(outlined_scores(fatty), lesion="steatosis", colour=colour_at(1))
        path = write_slide(folder / f"{'abc'[n]}.tif", seed=n)
        slides.append((path, [outlined_scores(dead), other], {"dose": str(2 - n)}))
    return write_results(folder / "results", slides, card)
