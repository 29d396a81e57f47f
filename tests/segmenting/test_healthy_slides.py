from pathlib import Path

import numpy as np
import pytest
import torch

import napari_slide2pixel as s2p
from napari_slide2pixel.manifests.manifest import SlideEntry
from napari_slide2pixel.models.card import TrainingSlide
from napari_slide2pixel.progress import no_progress
from napari_slide2pixel.segmenting.annotated_slides import AnnotatedSlide, tiles_of
from napari_slide2pixel.segmenting.fit import fit_unet, measure
from napari_slide2pixel.segmenting.healthy_slides import HealthySampler, split_healthy
from napari_slide2pixel.segmenting.training_tiles import UNANNOTATED, TrainingTile
from napari_slide2pixel.tissue.plan import Tiling
from tests import making
from tests.making import TILE


def annotated(*studies, tiles=1):
    record = {"name": "a", "label": 1, "content_hash": "a"}
    return [
        [AnnotatedSlide(TrainingSlide(study=study, **record), [None] * tiles) for study in part]
        for part in studies
    ]


def listed(studies):
    return [SlideEntry(Path(f"{n}.tif"), study=study) for n, study in enumerate(studies)]


@pytest.mark.parametrize("seed", range(10))
def test_a_healthy_slide_goes_with_its_study_and_a_held_one_never_trains(seed):
    entries = listed(["V", *np.random.default_rng(seed).choice(list("TVHXN"), 20)])
    parts = split_healthy(entries, annotated("T", "V", "H"), {"H", "X"}, seed)
    for part, studies in zip(parts, ("TN", "V", "HX"), strict=True):
        assert {each.path for each in part} == {e.path for e in entries if e.study in studies}


def test_a_part_without_healthy_slides_gets_a_tenth_unless_that_mixes_the_tests_studies():
    by_study = split_healthy(listed("T" * 20), annotated("T", "V", "H"), set(), 0)
    by_slide = split_healthy(listed([""] * 20), annotated([""], [""], [""]), set(), 0)
    assert (list(map(len, by_study)), list(map(len, by_slide))) == ([18, 2, 0], [16, 2, 2])


def test_the_sample_is_bounded_and_spread_and_passes_over_copies_and_lost_files(tmp_path):
    for name, seed in {"a": 1, "copy": 1, "b": 2, "c": 3}.items():
        making.write_slide(tmp_path / f"{name}.tif", making.liver(2 * TILE, 2 * TILE, seed=seed))
    entries = [SlideEntry(tmp_path / f"{name}.tif") for name in ("a", "copy", "lost", "b", "c")]
    sampler = HealthySampler(Tiling(TILE), None, tmp_path, 0, no_progress)
    training, *_ = sampler.sample([entries, [], []], annotated("T", "V", "H", tiles=3))
    assert {each.slide.name: len(each.examples) for each in training} == {"a": 2, "b": 2, "c": 2}
    assert len({each.path for each in tiles_of(training)}) == 6
    assert not any(each.read()[1].any() for each in tiles_of(training))
    assert ["lost.tif" in fault for fault in sampler.faults] == [True]


def test_a_trained_segmenter_has_seen_healthy_slides_and_was_tested_on_others(segmenter_folder):
    card = s2p.load_segmenter(segmenter_folder).card
    assert {each.study for each in card.slides if each.label == 0} == {"S0", "S1", "S2"}
    assert card.test.healthy_tiles == 2 * card.test.tiles


def test_what_only_healthy_slides_hold_is_no_longer_marked(tmp_path):
    class ByColour(torch.nn.Conv2d):
        def forward(self, batch):
            return 100 * super().forward(batch)  # so that it learns in a few steps

    pixels, labels = np.full((8, 8, 3), 200, np.uint8), np.full((8, 8), UNANNOTATED, np.uint8)
    pixels[:4], labels[:4] = (40, 40, 40), 1
    lesion = [TrainingTile.saved(tmp_path / "a.npy", pixels, labels)] * 6
    blue = np.full((8, 8, 3), (40, 40, 230), np.uint8)
    healthy = [TrainingTile.saved(tmp_path / "b.npy", blue, np.zeros((8, 8), np.uint8))]

    def tested(taught):
        network = ByColour(3, 2, 1)
        for weights in network.parameters():
            torch.nn.init.zeros_(weights)
        options = {"epochs": 60, "crop": 8, "seed": 0, "progress": no_progress}
        fit_unet(network, lesion, lesion[:1] + taught, healthy=taught, **options)
        figures = measure(network, lesion, healthy, ["healthy", "dark"], [])
        return figures.all_pixels["dark"].dice, figures.healthy_tiles_marked

    assert (tested([]), tested(healthy)) == ((1, 1), (1, 0))


def test_without_labels_only_annotated_slides_are_used(manifest, tmp_path):
    slides = manifest.parent / "slides"
    rows = [f"{slides}/0000{n}.tif,{slides}/0000{n}.geojson" for n in (6, 7, 8)]
    (tmp_path / "m.csv").write_text("\n".join(["slide,annotations", f"{slides}/00000.tif,", *rows]))
    card = s2p.train_segmenter(tmp_path / "m.csv", tmp_path / "out", epochs=1, tile_size=TILE)
    assert ([each.label for each in card.slides], card.test.healthy_tiles) == ([1, 1], 0)
