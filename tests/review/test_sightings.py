from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.review.opinions import Verdict
from napari_slide2pixel.review.sightings import Sightings, seen_by_the_journal


def test_what_no_name_was_shown_goes_to_the_next_name_only(tmp_path):
    Sightings(tmp_path).add("", ["a"])
    Sightings(tmp_path).add("../Zoë ", ["b"])
    Sightings(tmp_path).add("../Zoé", ["c"])
    later = Sightings(tmp_path)
    assert [later.seen_by(name) for name in ("../ZOË", "../zoé", "")] == [{"a", "b"}, {"c"}, set()]
    assert [path.name for path in tmp_path.iterdir()] == ["sightings"]


def test_windows_that_write_at_once_lose_nothing(tmp_path):
    keys = list(map(str, range(40)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: Sightings(tmp_path).add("R", [key]), keys))
    assert Sightings(tmp_path).seen_by("R") == set(keys)


@pytest.mark.parametrize(
    ("entries", "recorded", "seen"),
    [
        ([{"blind": True}], set(), set()),
        ([{"reader": "Other"}], set(), set()),
        ([{"blind": True}, {"grade": "mild"}], set(), {"A"}),
        ([{"typed": True}], set(), {"A"}),
        ([{}], {"A"}, {"A"}),
        ([{}], set(), {"A", "B"}),
    ],
    ids=["blind", "another's", "graded after", "typed", "scored alone", "beside the open table"],
)
def test_earlier_verdicts_prove_what_was_shown(entries, recorded, seen):
    given = {"slide": "a", "content_hash": "A", "verdict": "lesion", "reader": "r"}
    records = {name: SlideRecord(name=name, path="", content_hash=name.upper()) for name in "ab"}
    review = SimpleNamespace(
        verdicts=SimpleNamespace(entries=[Verdict(**given | each) for each in entries]),
        dismissals=SimpleNamespace(entries=[]),
        results=SimpleNamespace(records=records),
    )
    assert seen_by_the_journal(review, "R", recorded) & {"A", "B"} == seen
