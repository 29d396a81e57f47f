"""From labelled slides to a model."""

import re
from pathlib import Path

import pandas as pd
from magicgui.widgets import ComboBox, LineEdit
from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QWidget

from napari_slide2pixel.files.storage import read_record, write_table
from napari_slide2pixel.files.tables import TABLE_SUFFIXES
from napari_slide2pixel.files.text import words
from napari_slide2pixel.manifests.labels import columns_of_labels
from napari_slide2pixel.manifests.manifest import SlideEntry, collect_slides
from napari_slide2pixel.models.sources import read_card
from napari_slide2pixel.plugin.qt.controls import Plot, Table, Text, button, form, offer, stack
from napari_slide2pixel.plugin.qt.dialogs import (
    ask_for_file,
    ask_for_folder,
    folder_field,
    typed_path,
    unused,
)
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.state.preferences import remember
from napari_slide2pixel.plugin.tabs.shared.tab import Tab
from napari_slide2pixel.progress import Progress
from napari_slide2pixel.reports.page import figure_text
from napari_slide2pixel.reports.training import (
    WRONG_CALL_HEADINGS,
    draw_training,
    lesion_summary,
    report_training,
    segmenter_summary,
    training_warnings,
    wrong_calls,
)
from napari_slide2pixel.results.calls import CUT_OFF
from napari_slide2pixel.segmenting.card import SegmenterCard
from napari_slide2pixel.training.records import METRICS_FILE, TrainingMetrics

_SEGMENTER = "segmenter"
_HEADS = [
    ("Outlines the lesion (recommended)", "cells"),
    ("Scores whole tiles, as in the paper", "mlp"),
    ("Segmenter: learns from drawn outlines", _SEGMENTER),
]
_FOLD_HEADINGS = [
    ("Tested on", "The fold's test studies, which it did not learn from."),
    ("AUC", "1 ranks all slides rightly; 0.5 is chance."),
    ("Sensitivity", f"The share of slides with the lesion that score {CUT_OFF} or more."),
    ("Specificity", "The share of the others that score less."),
]


class TrainWidget(Tab):
    """The Train tab: it trains a model from a manifest or from ticked slides."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.manifest_button = button(
            "Choose manifest…",
            "A table with the columns slide, label and study.",
            self._ask_for_manifest,
        )
        self.folder_button = button(
            "Choose folder…", "A folder of slides, to label here.", self._ask_for_folder
        )
        self.hint, self.ticks = Text(), QListWidget()
        self.ticks.setStyleSheet("::indicator:unchecked { border: 1px solid grey; }")
        self.lesion_edit = LineEdit(
            label="Lesion",
            tooltip="Its name, such as necrosis. For several, name their columns in the "
            "manifest, with a semicolon between them.",
        )
        self.positive_edit = LineEdit(
            label="Its label", tooltip="Only if the manifest marks it by other than 1, yes or true."
        )
        self.head_box = ComboBox(
            label="Model",
            choices=_HEADS,
            tooltip="The paper's draws no outline, and skips tiles at the tissue's edge or by pen.",
        )
        self.out_edit = folder_field("Save as", "A new folder for the model.")
        self.train_button = button("Train", "This takes some minutes a slide.", self.train)
        self.job, self.notice = JobBar(can_pause=True), Text()
        self.use_button = button("Use this model", "Choose it under Score and Study.", self._use)
        self.summary, self.faults, self._report = Text(), Text(), QWidget()
        self.folds, self.plot = Table(_FOLD_HEADINGS, 155), Plot(400, rows=2)
        advice = "A test slide that was called wrongly. Is its label right?"
        self.wrong = Table([(heading, advice) for heading in WRONG_CALL_HEADINGS], 155)
        self.encoder_edit = LineEdit(
            label="Encoder",
            tooltip="The pretrained network: a short name such as UNI, a hub name or a folder.",
        )
        self.encoder_edit.native.setPlaceholderText("ResNet50")
        self.shown_box = ComboBox(label="Figures of", tooltip="Which of the model's lesions.")
        self._shown = form(self.shown_box)
        self._form = form(
            self.lesion_edit, self.positive_edit, self.head_box, self.encoder_edit, self.out_edit
        )
        stack(
            self._report,
            self.use_button,
            self.faults,
            self._shown.native,
            self.summary,
            self.folds,
            self.wrong,
            self.plot,
        )
        self.fill(
            (self.manifest_button, self.folder_button),
            self.hint,
            self.ticks,
            self._form.native,
            self.train_button,
            self.job,
            self.notice,
            self._report,
        )
        self._report.hide()
        self._source: Path | None = None
        self._listed: list[SlideEntry] = []
        self._trained: Path | None = None
        self._notices: list[str] = []
        self._columns: list[str] = []
        self.shown_box.changed.connect(self._show_lesion)
        self.ticks.itemChanged.connect(self._refresh)
        for field in (self.lesion_edit, self.out_edit, self.head_box):
            field.changed.connect(self._refresh, max_args=0)
        self.job.ticked.connect(self._refresh)
        self.job.busy_changed.connect(self._refresh)
        self._refresh()

    def choose(self, source: Path) -> None:
        def show(entries: list[SlideEntry]) -> None:
            self._source, self._listed = source, entries if source.is_dir() else []
            self.out_edit.value = unused(source.parent / "model")
            self._columns = [] if self._listed else columns_of_labels(entries)
            self.ticks.clear()
            for entry in self._listed:
                item = QListWidgetItem(str(entry.path.relative_to(source.resolve())))
                item.setCheckState(Qt.CheckState.Unchecked)
                self.ticks.addItem(item)
            self._refresh()

        self.job.start(lambda progress: collect_slides([source.resolve()]), show)

    def train(self) -> None:
        source, out, notices = self._source, typed_path(self.out_edit), self._notices
        if not (source and out):
            return
        ticked = self._ticked_manifest(source) if self._listed else None
        lesion, positive = self._lesions(), self.positive_edit.value.strip()
        encoder = self.encoder_edit.value.strip()
        if (head := self.head_box.value) == _SEGMENTER:
            self._train_segmenter(source, out)
            return

        def work(progress: Progress) -> None:
            progress("Loading the network", 0, 0)
            from napari_slide2pixel.runs.train import train_model

            manifest = source
            if ticked is not None:
                write_table(manifest := unused(out.with_name(f"{out.name}-labels.csv")), ticked)
                notices.append(f"Your ticks are saved as {manifest}")
            train_model(
                manifest,
                out,
                lesion=lesion,
                head=head,
                encoder=encoder or None,
                positive=positive if positive and ticked is None else None,
                progress=progress,
                notify=notices.append,
            )
            report_training(out)

        notices.clear()
        self._report.hide()
        self.job.start(work, lambda _: self.show_model(out))

    def _lesions(self) -> list[str]:
        """Return the typed names. Commas part them too, unless a column's own name has one."""
        typed = self.lesion_edit.value
        columns = set(map(words, self._columns))
        by_commas = re.split("[;,]", typed)
        return by_commas if {*map(words, by_commas)} <= columns else typed.split(";")

    def _train_segmenter(self, manifest: Path, out: Path) -> None:
        def work(progress: Progress) -> SegmenterCard:
            progress("Loading the network", 0, 0)
            from napari_slide2pixel.runs.train_segmenter import train_segmenter

            return train_segmenter(manifest, out, progress=progress)

        def show(card: SegmenterCard) -> None:
            use = f"Saved in {out}. To use it, press Segment… under Metrics."
            self.summary.say("\n".join([*segmenter_summary(card), use]))
            self.faults.warn("\n".join([*card.notes, *card.left_out][:10]))
            self._show_report(of_model=False)

        self._report.hide()
        self.job.start(work, show)

    def _show_report(self, *, of_model: bool) -> None:
        for part in (self.use_button, self.folds, self.plot):
            part.setVisible(of_model)
        self._shown.native.setVisible(of_model and len(self.shown_box.choices) > 1)
        self.wrong.setVisible(of_model and self.wrong.rowCount() > 0)
        self._report.show()

    def _ticked(self) -> list[bool]:
        items = map(self.ticks.item, range(self.ticks.count()))
        return [item.checkState() == Qt.CheckState.Checked for item in items if item is not None]

    def _ticked_manifest(self, folder: Path) -> pd.DataFrame:
        """Return the ticks as a manifest, in which each subfolder counts as a study."""
        paths = [entry.path for entry in self._listed]
        places = (path.relative_to(folder.resolve()).parts[:-1] for path in paths)
        studies = [parts[0] if parts else folder.name for parts in places]
        labels = list(map(int, self._ticked()))
        return pd.DataFrame({"slide": map(str, paths), "label": labels, "study": studies})

    def show_model(self, model: Path) -> None:
        self._trained, metrics = model, read_record(model / METRICS_FILE, TrainingMetrics)
        self.faults.warn("\n".join(training_warnings(metrics)[:10]))
        offer(self.shown_box, [(own.lesion, own) for own in metrics.by_lesion()], metrics)
        self._show_lesion(metrics)

    def _show_lesion(self, metrics: TrainingMetrics) -> None:
        if not (model := self._trained):
            return
        sentences = lesion_summary(metrics, read_card(model))
        self.summary.say("\n".join([*sentences, f"Saved in {model}"]))
        self.wrong.show_rows(wrong_calls(model, metrics.lesion))
        self.folds.show_rows(
            [
                (
                    ", ".join(fold.test_studies) or f"fold {number}",
                    figure_text(fold.auc),
                    *fold.rates(),
                )
                for number, fold in enumerate(metrics.folds, 1)
            ]
        )
        self._show_report(of_model=True)
        with self.plot.redrawn() as (upper, roc):
            draw_training(upper, roc, model, metrics)

    def _use(self) -> None:
        self.session.choose_model(self._trained)
        remember(model=self._trained)
        self.job.message.say("This model is now chosen under Score and Study.")

    def _ask_for_manifest(self) -> None:
        if manifest := ask_for_file(self, "manifest", TABLE_SUFFIXES, self._source):
            self.choose(manifest)

    def _ask_for_folder(self) -> None:
        if folder := ask_for_folder(self, "Choose the folder of the slides"):
            self.choose(folder)

    def _refresh(self) -> None:
        idle, ticked = not self.job.is_busy, sum(self._ticked())
        if not self._source:
            hint = "Choose a manifest with a label for each slide, or a folder to label here."
        elif self._listed:
            hint = (
                f"Tick every slide with the lesion: {ticked} of {len(self._listed)} so far. The "
                "others count as free of it, and each subfolder as a study."
            )
        else:
            hint = f"Labels from {self._source.name}."
            if self._columns:
                hint += f" These columns could be lesions: {'; '.join(self._columns)}."
        named = bool(self.lesion_edit.value.strip())
        if segments := self.head_box.value == _SEGMENTER:
            hint = "A segmenter needs a manifest whose annotations column names files of outlines."
            named = not self._listed
        elif self._source and not named:
            hint += " Name the lesion."
        self.hint.say(hint)
        self.notice.say("" if idle else "\n".join(self._notices))
        self.ticks.setVisible(bool(self._listed))
        self.lesion_edit.enabled = self.encoder_edit.enabled = not segments
        self.positive_edit.enabled = not (self._listed or segments)
        for part in (self.manifest_button, self.folder_button, self.ticks, self._form.native):
            part.setEnabled(idle)
        labelled = bool(ticked if self._listed else self._source)
        self.train_button.setEnabled(
            idle and labelled and named and bool(typed_path(self.out_edit))
        )
