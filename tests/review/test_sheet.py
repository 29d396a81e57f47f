"""verdicts.csv after a spreadsheet, a text editor or a failed copy has been at it."""

import shutil

import pandas as pd
import pytest

from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.results.records import Run, SlideRecord
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.review.verdicts import Review

GIVEN = [("001", "lesion"), ("002", "unsure"), ("003", "lesion"), ("001", "no lesion")]
STANDING = dict(GIVEN)


class Reading:
    def __init__(self, folder):
        self.folder, self.sheet = folder, folder / "verdicts.csv"
        run = Run(model="m", model_sha256="", lesions=("necrosis",), caption="", settings={})
        with ResultsFolder.writing(folder, run) as results:
            for name in STANDING:
                results.save(SlideRecord(name=name, path=name, content_hash=f"scan{name}"))
        for name, verdict in GIVEN:
            self.give(name, verdict)

    def review(self):
        return Review(ResultsFolder(self.folder))

    def give(self, name, verdict):
        entry = Verdict(slide=name, verdict=verdict, reader="Ré", blind=True, note="zone, 3")
        self.review().verdicts.add(entry)

    def verdicts(self):
        return {s.record.name: str(s.verdict) for s in self.review().slides() if s.verdict}

    def table(self):
        return pd.read_csv(self.sheet, dtype=str, keep_default_na=False)

    def save(self, table):
        table.to_csv(self.sheet, index=False)

    def edit(self, row, table=None, **cells):
        table = self.table() if table is None else table
        table.loc[row, list(cells)] = list(cells.values())
        self.save(table)


@pytest.fixture
def reading(tmp_path):
    return Reading(tmp_path)


def test_an_edit_becomes_a_typed_entry_of_the_journal(reading):
    reading.edit(1, verdict="Lesion", grade="mild")
    assert reading.verdicts() == STANDING | {"002": "lesion, mild"}
    assert reading.table()["verdict"].tolist() == [verdict for _, verdict in GIVEN] + ["lesion"]
    reading.sheet.unlink()
    *given, typed = reading.review().verdicts.entries
    assert (typed.typed, typed.blind, typed.reader, typed.slide) == (True, False, "", "002")
    assert (typed.replaces, typed.content_hash) == (given[1].id, "scan002")
    assert (given[1].verdict, given[1].blind, len(reading.table())) == ("unsure", True, 5)


def test_a_spreadsheet_that_stays_open_adds_each_edit_once(reading):
    held = reading.table()
    for verdict in ("lesion", "no lesion", "lesion"):
        reading.edit(1, held, verdict=verdict)
        assert reading.verdicts()["002"] == verdict
    reading.give("002", "unsure")
    reading.save(held)
    assert reading.verdicts() == STANDING
    assert len(reading.review().verdicts.entries) == 8


def test_the_same_edit_made_again_later_counts(reading):
    for _ in range(2):
        reading.edit(1, verdict="lesion")
        assert reading.verdicts()["002"] == "lesion"
        reading.give("002", "no lesion")


def test_a_changed_note_revives_no_corrected_verdict(reading):
    reading.edit(0, note="a fold")
    (slide, *_) = reading.review().slides()
    assert (slide.verdict.verdict, slide.verdict.blind) == ("no lesion", True)
    assert "a fold" in slide.note


def test_a_verdict_can_be_cleared_or_moved(reading):
    reading.edit(1, verdict="")
    assert reading.verdicts() == {"001": "no lesion", "003": "lesion"}
    reading.edit(2, slide="2")
    assert reading.verdicts() == {"001": "no lesion", "002": "lesion"}


def test_a_file_cut_anywhere_changes_nothing_and_says_so(reading):
    whole = reading.sheet.read_bytes()
    for length in range(0, len(whole) - 1, 3):
        reading.sheet.write_bytes(whole[:length])
        review = reading.review()
        assert [(e.slide, e.verdict) for e in review.verdicts.entries] == GIVEN, whole[:length]
        assert "verdicts.csv" in review.fault


@pytest.mark.parametrize("unsorted", ["id deleted", "id", "time and after"])
@pytest.mark.parametrize("by", ["verdict", "slide", "backwards"])
def test_a_sheet_sorted_without_its_ids_changes_nothing_and_says_so(reading, unsorted, by):
    table = reading.table()
    mixed = (table[::-1] if by == "backwards" else table.sort_values(by)).reset_index(drop=True)
    kept = list(table.loc[:, "time":]) if unsorted == "time and after" else ["id"]
    mixed[kept] = table[kept]
    reading.save(mixed.drop(columns="id") if unsorted == "id deleted" else mixed)
    assert reading.verdicts() == STANDING
    assert "is damaged" in reading.review().fault


def test_a_sheet_sorted_whole_is_no_fault(reading):
    reading.save(reading.table()[::-1])
    assert (reading.verdicts(), reading.review().fault) == (STANDING, "")


def test_a_typed_row_is_never_blind_and_must_name_a_slide(reading):
    reading.edit(4, slide="3", verdict="unsure", blind="True", reader="B")
    typed = reading.review().verdicts.entries[-1]
    assert (typed.slide, typed.reader, typed.blind, typed.typed) == ("003", "B", False, True)
    reading.edit(5, slide="77", verdict="unsure")
    assert "'77', which is no slide" in reading.review().fault


@pytest.mark.parametrize("lost", ["one file", "all"])
def test_the_sheet_restores_a_lost_journal_in_its_order(reading, lost):
    if lost == "all":
        shutil.rmtree(reading.folder / "journal")
    else:
        min(reading.folder.glob("journal/verdicts/*.json")).write_bytes(b"")
    assert (reading.verdicts(), reading.review().fault) == (STANDING, "")


def test_an_edit_in_a_version_1_sheet_keeps_its_place(reading):
    reading.edit(0, reading.table().drop(columns=["typed", "replaces"]), verdict="unsure")
    assert reading.verdicts() == reading.verdicts() == STANDING
