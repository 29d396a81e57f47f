import shutil

import distributed
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import napari_slide2pixel as s2p
from napari_slide2pixel.demo.liver import blob
from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.review.verdicts import Review
from napari_slide2pixel.runs import compare
from tests import making

LESION = blob(np.random.default_rng(0), 560, 256, 190)


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """Slides 0 to 5 are healthy, and 6 to 8 have a lesion."""
    folder = tmp_path_factory.mktemp("compared")
    for n in range(9):
        pixels = making.liver(1024, 512, [LESION] * (n >= 6), seed=n)
        making.write_slide(folder / f"{n}.tif", pixels)
    return folder


def compared(slides, tmp_path, controls=range(4), others=range(4, 9), **options):
    rows = [
        (slides / f"{n}.tif", "Control" if n in controls else "High") for n in (*controls, *others)
    ]
    pd.DataFrame(rows, columns=["slide", "dose"]).to_csv(tmp_path / "study.csv", index=False)
    ranking = s2p.compare_study(tmp_path / "study.csv", tmp_path / "out", **options)
    return ranking.set_index(ranking["slide"].astype(int)).sort_index()


def test_what_differs_from_the_controls_is_outlined_into_an_ordinary_folder(slides, tmp_path):
    ranking = compared(slides, tmp_path)
    assert set(ranking["lesion"]) == {"unlike controls"}
    assert roc_auc_score(ranking.index >= 6, ranking["score"]) == 1
    assert (ranking["call"][6:] == "suspected").all()
    assert (ranking["call"][:6] == "not found").sum() >= 5
    assert ranking["controls"].tolist() == [3] * 4 + [4] * 5

    results = ResultsFolder(tmp_path / "out")
    outline = results.scores("6").foci.found[0].outline
    assert 2 * (outline & LESION).area / (outline.area + LESION.area) > 0.6
    Review(results).verdicts.add(Verdict(slide="6", reader="R", verdict="lesion"))
    page = s2p.report_study(tmp_path / "out").read_text(encoding="utf-8")
    assert ": 1.00, unlike controls" in page
    assert "suspected" not in page
    s2p.export_results(tmp_path / "out", tmp_path / "exported")
    assert (tmp_path / "exported" / "6.outlines.geojson").exists()
    with pytest.raises(s2p.Slide2PixelError, match="no model to explain"):
        s2p.explain_study(tmp_path / "out")


def test_a_control_with_the_lesion_does_not_hide_it_in_the_others(slides, tmp_path):
    ranking = compared(slides, tmp_path, controls=(0, 1, 2, 6), others=(4, 7, 8))
    assert ranking["call"].loc[[6, 7, 8]].tolist() == ["suspected"] * 3


def test_a_run_resumes_and_new_controls_are_heeded(slides, tmp_path, monkeypatch):
    first = compared(slides, tmp_path, controls=range(3), others=(6,))
    with monkeypatch.context() as patch:
        patch.setattr(compare, "compare_slide", None)
        assert compared(slides, tmp_path, controls=range(3), others=(6,)).equals(first)
    assert compared(slides, tmp_path, others=(6,))["score"][0] != first["score"][0]


def test_workers_give_the_same_ranking(slides, tmp_path):
    here = compared(slides, tmp_path, others=(6,))
    shutil.rmtree(tmp_path / "out")
    with distributed.LocalCluster(
        2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
    ) as cluster:
        there = compared(slides, tmp_path, others=(6,), scheduler=cluster.scheduler_address)
    assert there["score"].tolist() == pytest.approx(here["score"].tolist())


def test_too_few_controls_are_refused_at_once(slides, tmp_path, run):
    (tmp_path / "two.csv").write_text(f"slide,dose\n{slides}/0.tif,0\n{slides}/1.tif,0\n")
    status, printed = run("compare", tmp_path / "two.csv", "-o", tmp_path / "out")
    assert (status, (tmp_path / "out").exists()) == (1, False)
    assert "at least 3 different control slides" in printed


def test_copies_of_one_control_count_once(slides, tmp_path):
    folder = shutil.copytree(slides, tmp_path / "slides")
    shutil.copyfile(folder / "0.tif", folder / "2.tif")
    ranking = compared(folder, tmp_path, controls=range(3), others=(6,))
    assert (ranking["status"] == "not scored").all()
    assert "All slides: 2." in ranking["message"][6]
