"""The state and its signals, with no viewer."""

from pathlib import Path

import numpy as np
import pytest
from psygnal import SignalInstance

import napari_slide2pixel as s2p
from napari_slide2pixel.explaining.explanation import Explanation
from napari_slide2pixel.models.card import Lesion
from napari_slide2pixel.plugin.state.preferences import remember
from napari_slide2pixel.plugin.state.result import Result, together
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.plugin.state.slide import SlideState
from napari_slide2pixel.runs.saved import SavedStudy
from tests import fabricated

LOW, TOP = fabricated.scores(2).grid


def heard(session):
    """Return a list that fills with the names of the signals that a session sends."""
    names = []
    for name in dir(session):
        if isinstance(signal := getattr(session, name), SignalInstance):
            signal.connect(lambda *_, name=name: names.append(name))
    return names


def result_of(state):
    return Result(state.slide, Path("model"), fabricated.CARD, fabricated.scores(2))


@pytest.fixture
def session():
    remember(model=None, reader="", blind=False)
    return Session()


@pytest.fixture
def opened(session, tmp_path):
    session.open(state := SlideState(s2p.open_slide(fabricated.write_slide(tmp_path / "a.tif"))))
    return state


@pytest.mark.parametrize(
    ("change", "value", "signal"),
    [
        (Session.set_kind, "evidence", "kind_changed"),
        (Session.set_threshold, 0.8, "threshold_changed"),
        (Session.set_top_count, 3, "top_count_changed"),
        (Session.choose_model, Path("model"), "model_chosen"),
    ],
)
def test_a_choice_sends_its_own_signal_and_only_when_it_changes(session, change, value, signal):
    names = heard(session)
    change(session, value)
    change(session, value)
    assert names == [signal]


def test_a_result_belongs_to_its_slide(session, opened):
    opened.set_result(result := result_of(opened))
    session.open(other := SlideState(opened.slide))
    assert (session.result, opened.in_front) == (None, False)
    names = heard(session)
    session.close(other)
    assert (session.result, opened.in_front, other.is_closed) == (result, True, True)
    assert names == ["current_changed", "slides_changed"]
    session.close(opened)
    assert (session.current, session.slides) == (None, ())


def test_a_listener_never_meets_a_tile_of_another_result(session, opened):
    met = []
    for signal in (session.result_changed, session.selection_changed):
        signal.connect(lambda: met.append((session.result, opened.selected, opened.has_visited)))
    opened.set_result(result := result_of(opened))
    opened.start_scoring()
    assert met == [(result, TOP, False)] * 2 + [(None, None, False)] * 2
    assert opened.is_scoring


def test_explanations_and_dismissals_are_announced_while_their_result_shows(session, opened):
    opened.set_result(result := result_of(opened))
    names = heard(session)
    result.add_explanations([Explanation(TOP, 0.9, {"abs": np.zeros((2, 2), np.float32)})])
    for _ in range(2):
        result.set_dismissed(TOP, True)
    assert names == ["explanations_changed", "dismissals_changed"]
    assert (result.top(2), [*result.explained("abs")], result.explained("steady")) == (
        [LOW],
        [TOP],
        {},
    )
    with pytest.raises(TypeError):
        result.explanations[LOW] = None

    opened.set_result(None)
    names.clear()
    result.set_dismissed(TOP, False)
    assert (names, result.top(2)) == ([], [TOP, LOW])


def test_an_open_slide_joins_its_study_by_content(session, opened, tmp_path):
    opened.content_hash = opened.slide.content_hash
    session.open_study(study := SavedStudy(fabricated.write_study(tmp_path)))
    assert (opened.study, opened.name_in_study) == (study, "00000")


def test_the_reader_is_remembered(session):
    session.reading.change("Ann", blind=True)
    reading = Session().reading
    assert (reading.reader, reading.blind) == ("Ann", True)


def test_a_lesion_that_a_slides_model_lacks_gives_way_to_that_models_first(opened):
    card = fabricated.CARD.model_copy(update={"lesions": (Lesion(name="steatosis"),)})
    first = result_of(opened)
    second = Result(opened.slide, Path("model"), card, fabricated.scores(1))
    together([first, second])
    assert (first.for_lesion("steatosis"), second.for_lesion("cyst")) == (second, first)
