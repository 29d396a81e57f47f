"""How often a cell model's screening breaks its promise, when it is forced on every slide.

python benchmarks/first_look.py MODEL MANIFEST [STUDY]...
"""

import tempfile
from pathlib import Path

import numpy as np
import typer

import napari_slide2pixel as s2p
from napari_slide2pixel.files.storage import cache_at
from napari_slide2pixel.manifests.manifest import read_manifest
from napari_slide2pixel.results.scores import Scores
from napari_slide2pixel.scoring import cells, screening

SAMPLED_SHARE = 0.25
"""The usual sample would be all of a small slide, and leave nothing to screen."""


def is_kept(screened: Scores, exact: Scores) -> bool:
    own, true = ([(f.peak, round(f.mm2, 7)) for f in s.foci.found] for s in (screened, exact))
    is_same_score = abs(screened.slide_logit - exact.slide_logit) < 1e-3
    return (screened.call, own) == (exact.call, true) and (is_same_score or not true)


def main(model_folder: Path, manifest: Path, studies: list[str] = typer.Argument(None)) -> None:  # noqa: B008
    screening.FEWEST_TILES, screening.MOST_CONFIRMED, sample = 1, 2, cells.familiar_sample
    cells.familiar_sample = lambda shares: sample(
        shares, int(np.clip(SAMPLED_SHARE * shares.sum(), 4, 32))
    )
    model, pairs = s2p.load_model(model_folder), []
    with tempfile.TemporaryDirectory() as cache, cache_at(Path(cache)):
        for entry in read_manifest(manifest):
            if not studies or entry.study in studies:
                slide = entry.open()
                pairs.append([s2p.score_slide(slide, model, exact=it) for it in (False, True)])
    missed = sum(not is_kept(*pair) for pair in pairs)
    suspected = sum(exact.call == "suspected" for _, exact in pairs)
    share = np.mean([screened.exact.mean() for screened, _ in pairs])
    print(f"{missed} of {len(pairs)} slides missed; {suspected} suspected; {share:.0%} exact")
    if rough := [pair for pair in pairs if pair[0].score_at_most is not None]:
        logits = np.abs([own.slide_logit - true.slide_logit for own, true in rough])
        scores = np.abs([own.slide_score - true.slide_score for own, true in rough])
        beyond = sum(true.slide_score > own.score_at_most for own, true in rough)
        print(
            f"{len(rough)} approximate: off by {scores.max():.4f} at most, or {logits.max():.1f} "
            f"in the logit; {beyond} beyond their bound"
        )


if __name__ == "__main__":
    typer.run(main)
