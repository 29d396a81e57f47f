import pytest

from napari_slide2pixel.results.folder import ResultsFolder
from napari_slide2pixel.review.blind import Blinding, Reading, blind_order
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.review.verdicts import Review
from tests import fabricated


@pytest.fixture
def review(tmp_path):
    return Review(ResultsFolder(fabricated.write_study(tmp_path)))


@pytest.fixture
def reading(tmp_path):
    return Reading(tmp_path / "own", "R", blind=True)


def give(blinding, slide, verdict, grade="", reader="R"):
    entry = Verdict(slide=slide.record.name, verdict=verdict, grade=grade, reader=reader)
    blinding.add(entry, slide)


def shown(blinding):
    return [slide.record.name for slide in blinding.slides() if not blinding.hides(slide)]


def test_only_the_readers_own_verdict_shows_a_slide(reading, review):
    review.verdicts.add(Verdict(slide="00001", verdict="unsure", reader="Other"))
    blinding = Blinding(reading, review)
    assert (shown(blinding), blinding.hides_study) == ([], True)
    give(blinding, blinding.slides()[0], "no lesion")
    assert shown(blinding) == ["00009"]
    give(blinding, blinding.slides()[0], "unsure")
    assert [entry.blind for entry in review.verdicts.entries[1:]] == [True, False]


def test_a_lesion_stays_hidden_until_its_grade_or_the_next_slide(reading, review):
    blinding = Blinding(reading, review)
    first, second, third = blinding.slides()[:3]
    give(blinding, first, "lesion")
    assert (shown(blinding), blinding.awaits_grade(first.record)) == ([], True)
    give(blinding, first, "lesion", "mild")
    give(blinding, second, "lesion")
    assert shown(blinding) == ["00009"]
    assert blinding.move_to(third.record)
    assert shown(blinding) == ["00009", "00008"]
    assert all(entry.blind for entry in review.verdicts.entries)


def test_a_score_seen_elsewhere_counts_on_another_day(reading, review, tmp_path):
    reading.note_score_shown(review.results.records["00003"].content_hash)
    blinding = Blinding(Reading(tmp_path / "own", "R", blind=True), review)
    assert [s.record.name for s in blinding.slides() if blinding.has_seen_hidden(s)] == ["00003"]


def test_listeners_hear_of_a_new_reader_before_and_after(reading):
    heard = []
    for signal in (reading.about_to_change, reading.changed):
        signal.connect(lambda: heard.append(reading.reader))
    for _ in range(2):
        reading.change("S", blind=True)
    assert heard == ["R", "S"]


def test_the_blind_order_follows_neither_rank_nor_name(review):
    ranked = review.slides()
    assert blind_order(ranked) == blind_order(ranked[::-1])
    assert blind_order(ranked) not in (ranked, ranked[::-1])


def test_a_slide_stays_hidden_until_each_of_the_models_lesions_has_a_verdict(reading, tmp_path):
    review = Review(ResultsFolder(fabricated.write_two_lesions(tmp_path)))
    for lesion, expected in (("necrosis", []), ("steatosis", ["a"])):
        blinding = Blinding(reading, review.for_lesion(lesion))
        give(blinding, next(s for s in blinding.slides() if s.record.name == "a"), "no lesion")
        assert shown(blinding) == expected
    assert [entry.blind for entry in review.verdicts.entries] == [True, True]
