"""The time for each feature through Python, the command line and the window.

python benchmarks/interfaces.py study MANIFEST [--lesion NAME]... [--encoder NAME] [--compare]
    [--then MANIFEST]
python benchmarks/interfaces.py slide SLIDE MODEL
python benchmarks/interfaces.py results RESULTS [--slides 2000]

Each interface goes through the steps in a new process, with an empty cache of its own. Scoring and
comparing include the report. `--then` gives other slides for the steps after training. `results`
copies a scored study's records, and gives each a verdict.
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import typer

import napari_slide2pixel as s2p
from napari_slide2pixel.results.folder import CARD_COPY_FILE, ResultsFolder
from napari_slide2pixel.runs.saved import SavedStudy

app = typer.Typer()


class Python:
    def train(self, manifest: Path, out: Path, lesions: Sequence[str], encoder: str) -> None:
        s2p.train_model(manifest, out, lesion=lesions, encoder=encoder or None)

    def score(self, source: Path, model: Path, out: Path) -> None:
        s2p.score_study(source, s2p.load_model(model), out)
        s2p.report_study(out)

    def compare(self, manifest: Path, out: Path) -> None:
        s2p.compare_study(manifest, out)
        s2p.report_study(out)

    def score_slide(self, slide: Path, model: Path, out: Path) -> None:
        self.score(slide, model, out)

    def explain(self, results: Path) -> None:
        s2p.explain_study(results, top=3)

    def report(self, results: Path) -> None:
        s2p.report_study(results)

    def export(self, results: Path, out: Path) -> None:
        s2p.export_results(results, out)

    def improve(self, results: Path, out: Path) -> None:
        s2p.train_model(None, out, corrections=results)


class Command(Python):
    """Runs `slide2pixel`, which has no command for the report alone."""

    report = None

    def train(self, manifest: Path, out: Path, lesions: Sequence[str], encoder: str) -> None:
        options = [f"--lesion={name}" for name in lesions] + [f"--encoder={encoder}"] * bool(
            encoder
        )
        self._run("train", manifest, "-o", out, *options)

    def score(self, source: Path, model: Path, out: Path) -> None:
        self._run("score", source, "--model", model, "-o", out)

    def compare(self, manifest: Path, out: Path) -> None:
        self._run("compare", manifest, "-o", out)

    def explain(self, results: Path) -> None:
        self._run("explain", results, "--top", "3")

    def export(self, results: Path, out: Path) -> None:
        self._run("export", results, "-o", out)

    def improve(self, results: Path, out: Path) -> None:
        self._run("train", "--corrections", results, "-o", out)

    def _run(self, *arguments: str | Path) -> None:
        program = Path(sys.executable).with_name("slide2pixel")
        ended = subprocess.run([program, *arguments], capture_output=True, check=False)
        assert not ended.returncode, ended.stderr


class Window(Python):
    """Presses the tabs' buttons. Its export is of the tables alone, with no file for QuPath."""

    def __init__(self) -> None:
        import napari

        self._viewer = napari.Viewer()
        _, self._tabs = self._viewer.window.add_plugin_dock_widget(
            "napari-slide2pixel", "All steps"
        )
        self._study, self._outputs = self._tabs.study, self._tabs.study.outputs

    def train(self, manifest: Path, out: Path, lesions: Sequence[str], encoder: str) -> None:
        self._tabs.setCurrentWidget(tab := self._tabs.train)
        self._wait(partial(tab.choose, manifest), tab.job)
        tab.lesion_edit.value, tab.encoder_edit.value = "; ".join(lesions), encoder
        tab.out_edit.value = out
        self._wait(tab.train_button.click, tab.job)

    def score(self, source: Path, model: Path, out: Path) -> None:
        self._study.session.choose_model(model)
        self._run(source, out, compares=False)

    def compare(self, manifest: Path, out: Path) -> None:
        self._run(manifest, out, compares=True)

    def score_slide(self, slide: Path, model: Path, out: Path) -> None:
        (tab := self._tabs.score).session.choose_model(model)
        self._wait(partial(tab.open, slide), tab.job)
        self._wait(tab.score_button.click, tab.job)

    def explain(self, results: Path) -> None:
        self._tabs.setCurrentWidget(tab := self._tabs.explain)
        tab.session.set_top_count(3)
        self._wait(tab.explain_top_button.click, tab.job)

    def report(self, results: Path) -> None:
        self._tabs.setCurrentWidget(self._study)
        self._wait(partial(self._study.open, results), self._study.job)
        with patch("qtpy.QtGui.QDesktopServices.openUrl"):
            self._wait(self._outputs.report_button.click, self._outputs.job)

    def export(self, results: Path, out: Path) -> None:
        out.mkdir()
        with patch("qtpy.QtWidgets.QFileDialog.getExistingDirectory", return_value=str(out)):
            self._wait(self._outputs.export_button.click, self._outputs.job)

    def improve(self, results: Path, out: Path) -> None:
        self._wait(self._outputs.improve_button.click, self._outputs.training)

    def _run(self, source: Path, out: Path, *, compares: bool) -> None:
        self._tabs.setCurrentWidget(self._study)
        (run := self._study.run).prepare(source, compares=compares)
        run.out_edit.value = out
        self._wait(run.start_button.click, run.job)

    def _wait(self, action: Callable[[], object], job: object) -> None:
        from qtpy.QtWidgets import QApplication

        action()
        assert job.is_busy, job.message.text()
        while job.is_busy:
            QApplication.processEvents()
            time.sleep(0.01)
        assert not job.message.text() or "Saved" in job.message.text(), job.message.text()


Steps = Iterator[tuple[str, *tuple[object, ...]]]
"""The name of each step in turn, with its arguments."""


def study_steps(
    manifest: Path, then: Path, lesions: list[str], encoder: str, compare: bool, at: Path
) -> Steps:
    yield "train", manifest, at / "model", lesions, encoder
    if compare:
        yield "compare", then, at / "compared"
    yield "score", then, at / "model", at / "results"
    give_verdicts(at / "results")
    yield "report", at / "results"
    yield "export", at / "results", at / "export"
    yield "improve", at / "results", at / "improved"


def slide_steps(slide: Path, model: Path, at: Path) -> Steps:
    yield "score_slide", slide, model, at / "results"
    yield "explain", at / "results"


def results_steps(source: Path, count: int, at: Path) -> Steps:
    old = ResultsFolder(source)
    with ResultsFolder.writing(at / "results", old.run) as results:
        shutil.copy(source / CARD_COPY_FILE, results.path)
        for n, record in zip(range(count), itertools.cycle(old.ranked())):
            columns = {"study": f"S{n // 40}", "dose": f"{n % 4} mg/kg", "animal": str(n)}
            # Only the first copy of each slide is the same scan as its file.
            content = record.content_hash if n < len(old.records) else f"{n:064}"
            changes = {"name": f"{n:05}", "columns": columns, "content_hash": content}
            scores = [old.scores(record.name, lesion) for lesion in old.run.lesions]
            results.save(record.model_copy(update=changes), scores)
    give_verdicts(at / "results")
    yield "report", at / "results"
    yield "export", at / "results", at / "export"


def give_verdicts(results: Path) -> None:
    """Agree with the model on every slide, as if that were typed into the spreadsheet."""
    rows = [
        (each.name, "lesion" if each.call == "suspected" else "no lesion", "R")
        for each in ResultsFolder(results).ranked()
    ]
    table = pd.DataFrame(rows, columns=["slide", "verdict", "reader"])
    table.to_csv(results / "verdicts.csv", index=False)
    assert len(SavedStudy(results).review.verdicts.entries) == len(rows)


def seconds_through(kind: type[Python], steps: Callable[[Path], Steps]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SLIDE2PIXEL_CACHE"] = f"{folder}/cache"
        interface, seconds = kind(), {}
        for name, *arguments in steps(Path(folder)):
            if step := getattr(interface, name):
                began = time.monotonic()
                step(*arguments)
                seconds[name] = time.monotonic() - began
                print(f"{kind.__name__}, {name}: {seconds[name]:.1f} s", flush=True)
        return seconds


def tabulate(steps: Callable[[Path], Steps]) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        seconds = {
            kind.__name__: pool.submit(seconds_through, kind, steps).result()
            for kind in (Python, Command, Window)
        }
    print(pd.DataFrame(seconds).round(1))


@app.command()
def study(
    manifest: Path,
    lesion: list[str] = ["lesion"],  # noqa: B006
    encoder: str = "",
    compare: bool = False,
    then: Path | None = None,
) -> None:
    then = (then or manifest).absolute()
    tabulate(partial(study_steps, manifest.absolute(), then, lesion, encoder, compare))


@app.command()
def slide(path: Path, model: Path) -> None:
    tabulate(partial(slide_steps, path.absolute(), model.absolute()))


@app.command()
def results(folder: Path, slides: int = 2000) -> None:
    tabulate(partial(results_steps, folder.absolute(), slides))


if __name__ == "__main__":
    app()
