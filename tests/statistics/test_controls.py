import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.statistics.controls import beside_controls, control_warnings
from napari_slide2pixel.statistics.doses import is_control


def records(controls, treated, **columns):
    doses = ["Vehicle"] * len(controls) + ["10 mg/kg"] * len(treated)
    return [
        SlideRecord(
            name=f"{columns}{n}",
            path="",
            logit=float(logit),
            scored_share=1,
            columns={"dose": dose, **columns},
        )
        for n, (dose, logit) in enumerate(zip(doses, [*controls, *treated], strict=True))
    ]


@pytest.mark.parametrize(
    "dose", ["Control", "CONTROL group", "vehicle", "Control (-)", "0", "0 mg/kg", "0,0"]
)
def test_controls_are_known_as_people_write_them(dose):
    assert is_control(dose)


@pytest.mark.parametrize(
    "dose", ["", "Low", "0.5 mg/kg", "Positive control", "Control (+)", "Control (pos.)", "Group 1"]
)
def test_other_groups_are_no_controls(dose):
    assert not is_control(dose)


def test_a_control_is_left_out_of_its_own_range():
    shown = beside_controls(records([-5, -3, -1], [2]))
    ranges = [(each.controls.slides, *each.controls.logits) for each in shown]
    assert ranges == [(2, -3, -1), (2, -5, -1), (2, -5, -3), (3, -5, -1)]
    assert control_warnings(shown) == []


def test_controls_of_another_sex_or_organ_do_not_count():
    mixed = [*records([-5, -3], [2], sex="M"), *records([-1], [], sex="F")]
    mixed += records([-4], [], sex="M", organ="kidney")
    assert [each.controls for each in beside_controls(mixed)] == [None] * 5


def test_where_most_controls_are_suspected_only_higher_slides_stay_so():
    shown = beside_controls(records([-1, 2, 3, 5], [4, 6], study="S1"))
    calls = [each.call for each in shown]
    assert calls == ["check", "check", "check", "suspected", "check", "suspected"]
    assert "no higher than they do" in shown[4].full_message
    assert shown[4].blind_remarks == ""
    assert control_warnings(shown)[0].startswith("S1: 3 of 4 controls are suspected")


def test_one_control_with_the_lesion_changes_no_call():
    given_records = records([-4, -3, -2, 9], [1, -1])
    assert [r.call for r in beside_controls(given_records)] == [r.call for r in given_records]


@given(*[st.lists(st.integers(-9, 9), min_size=1, max_size=6)] * 2)
def test_controls_never_clear_a_slide_or_change_a_score(controls, treated):
    before = records(controls, treated)
    for own, shown in zip(before, beside_controls(before), strict=True):
        assert shown.score == own.score
        assert shown.call in (own.call, "check")
