"""One slide's tile scores, with its foci."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from napari_slide2pixel.annotations.regions import Annotations, Colour
from napari_slide2pixel.geometry import Tile
from napari_slide2pixel.results import calls
from napari_slide2pixel.results.foci import Foci
from napari_slide2pixel.results.lesions import colour_at
from napari_slide2pixel.tissue.coverage import Coverage


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores that a model gave to one slide's tiles, for one lesion.

    Attributes:
        grid: The tiles that were scored, row by row.
        logits: Each tile's logit, of shape (tiles,). Its sigmoid is the tile's score. Logits still
            order the tiles whose scores round to 1.
        exact: For each tile, whether it was computed at full precision and not only screened.
        coverage: How much of the tissue the tiles cover.
        strangeness: The slide's distance from the training slides, where 1 is the limit for a
            familiar slide. None if the model cannot tell.
        lesion: The name of what they are for.
        foci: The regions that a cell model outlined. None for a model that scores whole tiles.
        unfamiliar: The peaks of the foci, or the top tiles, that are unlike anything in training.
        allowance: What a cell model took off every logit, as the slide is larger than the training
            slides.
        colour: The red, green and blue of this lesion's outlines.
        slack: How far above each tile's logit the exact one may lie, where a cell model screened.
    """

    grid: Sequence[Tile]
    logits: NDArray[np.float64]
    exact: NDArray[np.bool_]
    coverage: Coverage
    strangeness: float | None = None
    lesion: str = "lesion"
    foci: Foci | None = None
    unfamiliar: frozenset[Tile] = frozenset()
    allowance: float = 0
    colour: Colour = colour_at(0)  # noqa: RUF009, a tuple
    slack: NDArray[np.float64] | None = None

    @property
    def call(self) -> calls.Call:
        """What the model says of the slide: `suspected`, `not found` or `check`."""
        return calls.call_of(self.slide_score, self.doubts)

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why a low score does not clear this slide: the reasons for the call `check`."""
        share, left_out = self.coverage.share, self.coverage.left_out
        doubts = calls.doubts_about(share, left_out, is_unfamiliar=self.is_unfamiliar)
        if -self.allowance <= self._highest_logit - calls.CUT_OFF_LOGIT < 0:
            return *doubts, calls.SIZE_DOUBT
        return doubts

    @cached_property
    def outlines(self) -> Annotations:
        """The foci as annotations of the lesion's class. Only a cell model draws any."""
        return Annotations(
            each.region(self.lesion, self.colour, is_unfamiliar=each.peak in self.unfamiliar)
            for each in (self.foci.found if self.foci else ())
        )

    @property
    def lesion_mm2(self) -> float | None:
        """The outlined area in mm². None for a model that scores whole tiles."""
        return float(sum(focus.mm2 for focus in self.foci.found)) if self.foci else None

    @property
    def lesion_share(self) -> float | None:
        """The outlined share of the examined tissue, from 0 to 1, or None as for `lesion_mm2`."""
        if not self.foci:
            return None
        return min(1.0, self.lesion_mm2 / self.foci.examined_mm2) if self.lesion_mm2 else 0.0

    @property
    def figures(self) -> dict[str, object]:
        """What a ranking says of the slide for this lesion, under the names of its columns."""
        areas = [focus.mm2 for focus in self.foci.found] if self.foci else None
        return {
            "lesion": self.lesion,
            "logit": self.slide_logit,
            "score_at_most": self.score_at_most,
            "call": self.call,
            "doubts": self.doubts,
            "unfamiliar_foci": len(self.unfamiliar),
            "share_above_half": self.share_above_half,
            "lesion_mm2": self.lesion_mm2,
            "lesion_share": self.lesion_share,
            "foci": None if areas is None else len(areas),
            "largest_focus_mm2": None if areas is None else max(areas, default=0.0),
        }

    @property
    def is_unfamiliar(self) -> bool:
        """Whether the slide is unlike the training slides, so that its score may mean nothing."""
        return (self.strangeness or 0) > 1

    def without(self, tiles: Collection[Tile]) -> "Scores":
        """Return the scores without what a reader has dismissed as artefacts.

        Args:
            tiles: The tiles to leave out; for a cell model, the peaks of the foci to leave out.
                `coverage` stays as it is.
        """
        scores = replace(self, unfamiliar=self.unfamiliar.difference(tiles))
        if self.foci:
            rest = self.foci.without(tiles)
            return replace(scores, logits=rest.tile_logits(self.grid), foci=rest)
        kept = np.array([tile not in tiles for tile in self.grid])
        grid = list(compress(self.grid, kept))
        return replace(scores, grid=grid, logits=self.logits[kept], exact=self.exact[kept])

    def within(self, coverage: Coverage) -> "Scores":
        """Return the scores with less of the tissue counted as examined. No focus is lost by that.

        Args:
            coverage: What is left of `coverage` without blur and folds.
        """
        if not self.foci:
            return replace(self, coverage=coverage)
        sharp = self.foci.examined_mm2 * coverage.share / self.coverage.share
        foci = replace(self.foci, examined_mm2=max(sharp, self.lesion_mm2 or 0))
        return replace(self, coverage=coverage, foci=foci)

    @property
    def share_above_half(self) -> float:
        """The share of the tiles, from 0 to 1, whose score reaches the cut-off of 0.5."""
        return calls.suspected_share(self.logits)

    @cached_property
    def tiles(self) -> pd.DataFrame:
        """A table with a row for each tile of `grid`.

        Its columns are `x`, `y` and `size` in level-0 pixels, `score` from 0 to 1, and `exact`.
        """
        return pd.DataFrame(self.grid).assign(score=expit(self.logits), exact=self.exact)

    @property
    def slide_logit(self) -> float:
        """The slide's logit, which is its highest tile's."""
        return calls.slide_logit(self.logits)

    @property
    def slide_score(self) -> float:
        """The slide's score from 0 to 1, which is its highest tile's (eq. 1)."""
        return float(expit(self.slide_logit))

    @property
    def score_at_most(self) -> float | None:
        """The most that the exact score can be, where `slide_score` is approximate; else None."""
        return float(expit(self._highest_logit)) if self._highest_logit > self.slide_logit else None

    @property
    def _highest_logit(self) -> float:
        return calls.slide_logit(self.logits if self.slack is None else self.logits + self.slack)

    def top(self, count: int) -> list[Tile]:
        """Return the tiles with the highest scores, the highest first.

        Args:
            count: The most tiles to return.
        """
        return [self.grid[index] for index in np.argsort(-self.logits, kind="stable")[:count]]
