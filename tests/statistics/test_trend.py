import pytest
from matplotlib.figure import Figure
from scipy import stats

from napari_slide2pixel.reports.dose_plot import draw_cohort
from napari_slide2pixel.results.records import SlideRecord
from napari_slide2pixel.statistics.doses import dose_levels
from napari_slide2pixel.statistics.trend import cohorts_of


def records(*rows):
    """Take (logit, dose, animal, sex) rows; the last two may be left off."""
    return [
        SlideRecord(
            name=str(n),
            path="",
            logit=logit,
            columns=dict(zip(("dose", "animal", "sex"), cells, strict=False)),
        )
        for n, (logit, *cells) in enumerate(rows)
    ]


@pytest.mark.parametrize(
    "doses",
    [
        ("Vehicle", "10 mg/kg", "100mg/kg", "1,000 MG/KG"),
        ("0", "0,5 mg/kg", "1,250 mg/kg", "30 mg/kg"),
        ("0 mg/kg", "500 µg/kg", "2 mg/kg", "1 g/kg"),
        ("CONTROL", "low dose", "Mid", "High-dose"),
        ("Control", "Low (3 mg/kg)", "Middle", "High (100 mg/kg)"),
        ("0 (vehicle)", "B (3 ppm)", "A (20 ppm)", "1 000 ppm"),
        ("0.00E+00 mg/kg", "5.00E-01 mg/kg", "2 mg/kg", "1,0E+02 mg/kg"),
        ("0", ".5", "2.5", "10"),
    ],
)
def test_doses_are_ordered_as_people_write_them(doses):
    levels = dose_levels(doses[::-1])
    assert tuple(sorted(levels, key=levels.get)) == doses


@pytest.mark.parametrize(
    "doses",
    [
        ("A", "B"),
        ("Group 1", "Group 2"),
        ("Control", "Low", "100 mg/kg"),
        ("10 ppm", "5 mg/kg"),
        ("300", "1.250"),
        ("0", "100 mg/kg", "100 mg/kg (recovery)"),
        ("Control", "High", "Positive control"),
        ("Control -", "High", "Control +"),
        ("Control", "0 + LPS", "10 mg/kg + LPS"),
        ("Control (oil)", "High", "Control (CCl4)"),
        ("10 mg/kg", "10-30 mg/kg"),
    ],
)
def test_an_unknown_order_gets_no_test(doses):
    (cohort,) = cohorts_of(records(*enumerate(doses)))
    assert cohort.p_value is None
    assert "order of the doses is unknown" in cohort.summary()


def test_a_small_cohort_gets_the_exact_p_value():
    rising = records(*((n, "High" if n > 2 else "Control") for n in range(6)))
    assert cohorts_of(rising)[0].p_value == pytest.approx(1 / 20)  # of 6 choose 3 ways to deal them
    falling = records(*((-n, "High" if n > 2 else "Control") for n in range(6)))
    assert cohorts_of(falling)[0].p_value == 1


def test_two_large_groups_give_mann_and_whitneys_p_value():
    low, high = [n * 1.0 for n in range(15)], [n + 4.5 for n in range(15)]
    (cohort,) = cohorts_of(records(*((x, "10") for x in low), *((x, "100") for x in high)))
    expected = stats.mannwhitneyu(high, low, False, "greater", method="asymptotic").pvalue
    assert cohort.p_value == pytest.approx(expected)


def test_the_unit_is_the_animal_and_sexes_are_not_pooled():
    female, male = cohorts_of(
        records(
            (1, "0", "a", "M"),
            (5, "0", "A", "male"),
            (2, "10", "b", "m"),
            (None, "10", "c", "m"),
            (9, "10", "d", "F"),
        )
    )
    assert male.logits == {"0": [5], "10": [2]}
    assert "2 animals" in male.summary()
    assert "no score or no dose: 1 slide" in male.summary()
    assert "fewer than two doses" in female.summary()


def test_an_animal_under_two_doses_gets_no_test():
    (cohort,) = cohorts_of(records((1, "0", "a"), (2, "10", "a"), (3, "10", "b")))
    assert "two doses" in cohort.summary()


def titles(*rows):
    listed = [SlideRecord(name=str(n), path="", columns=row) for n, row in enumerate(rows)]
    return [cohort.title for cohort in cohorts_of(listed)]


def test_experiments_and_regimens_are_not_pooled():
    rows = [{"study": "S", "experiment": number} for number in ("0040", "40", "41")]
    assert titles(*rows) == ["S, experiment 0040", "S, experiment 41"]
    rows = [{"regimen": text} for text in ("Single", "Repeat", "repeated dose")]
    assert titles(*rows) == ["repeated dosing", "single dosing"]
    assert titles({"regimen": "vehicle"}, {"regimen": "10 mg daily"}) == ["All slides"]


def test_only_a_tggates_manifest_has_its_experiment_in_the_animal():
    rows = [{"animal": animal} for animal in ("0040-01-1", "0040-05-1", "0041-01-1")]
    assert titles(*rows) == ["All slides"]
    rows = [row | {"regimen": "", "findings": ""} for row in rows]
    assert titles(*rows) == ["experiment 0040", "experiment 0041"]


def test_copies_and_unlisted_slides_are_left_out_and_counted():
    low, high = records((1, "0"), (2, "10"))
    copy = high.model_copy(update={"name": "copy", "copy_of": high.name})
    unlisted = low.model_copy(update={"name": "gone", "unlisted": True})
    (cohort,) = cohorts_of([copy, low, high, unlisted])
    assert cohort.logits == {"0": [1], "10": [2]}
    assert "as a copy or no longer listed: 2 slides" in cohort.summary()
    assert cohorts_of([copy]) == []


def with_areas(*groups):
    """Take each dose's shares. The scores fall as the shares rise."""
    rows = [(share, str(dose)) for dose, shares in enumerate(groups) for share in shares]
    listed = records(*((-share, dose) for share, dose in rows))
    return [record.model_copy(update={"lesion_share": -record.logit}) for record in listed]


def test_a_cell_models_trend_is_of_its_areas_and_says_so():
    (cohort,) = cohorts_of(with_areas([0, 0], [0, 0.1], [0.2, 0.3]))
    # Of the 6 * 5 * 4 ways to place the three areas, 2 * 2 put them in these groups.
    assert cohort.p_value == pytest.approx(4 / 120)
    assert cohort.summary().startswith("Lesion area rises with dose")
    axes = Figure().subplots()
    draw_cohort(axes, cohort)
    assert [line.get_ydata().tolist() for line in axes.lines] == [[0, 0], [0, 10], [20, 30]]
    assert "area" in axes.get_ylabel()


def test_a_long_title_is_wrapped_with_its_p_value():
    study = "A 28-day oral toxicity study of a compound with a long name"
    rows = records(*((n, "High" if n > 2 else "Control") for n in range(6)))
    (cohort,) = cohorts_of(
        [each.model_copy(update={"columns": each.columns | {"study": study}}) for each in rows]
    )
    draw_cohort(axes := Figure().subplots(), cohort)
    assert " ".join(lines := axes.get_title().splitlines()) == f"{study}: p = 0.05"
    assert len(lines) == 2


def test_many_healthy_animals_do_not_make_two_lesions_significant():
    (cohort,) = cohorts_of(with_areas(*[[0] * 10] * 3, [0] * 8 + [0.1, 0.2]))
    assert cohort.p_value == pytest.approx(10 * 9 / (40 * 39), abs=0.007)
    (healthy,) = cohorts_of(with_areas([0, 0], [0, 0]))
    assert healthy.summary().startswith("No rise of lesion area with dose shown: p = 1,")
