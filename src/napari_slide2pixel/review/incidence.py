"""How many animals of each dose group a reader found the lesion in."""

from collections import Counter

import pandas as pd

from napari_slide2pixel.review.verdicts import GRADES, Review, Verdict
from napari_slide2pixel.statistics.trend import cohorts_of


def incidence_table(review: Review) -> pd.DataFrame:
    """Count animals, or slides where none are named, by their worst verdict in each dose group."""
    slides = review.slides()
    verdicts = {slide.record.name: slide.verdict for slide in slides}
    given = {verdict.grade for verdict in verdicts.values() if verdict}
    grades = [*GRADES, *sorted(given - {*GRADES, ""})]
    rows = []
    for cohort in cohorts_of(slide.record for slide in slides):
        for dose, units in cohort.groups.items():
            worst = [max((verdicts[r.name] for r in unit), key=_severity) for unit in units]
            counts = Counter(verdict.verdict if verdict else "not read" for verdict in worst)
            graded = Counter(v.grade for v in worst if v and v.verdict == "lesion")
            rows.append(
                {
                    "study": cohort.study,
                    "experiment": cohort.experiment,
                    "regimen": cohort.regimen,
                    "sex": cohort.sex,
                    "timepoint": cohort.timepoint,
                    "organ": cohort.organ,
                    "dose": dose,
                    "finding": review.results.run.lesion,
                    "unit": cohort.unit,
                    "total": len(units),
                    **{
                        name: counts[name] for name in ("lesion", "no lesion", "unsure", "not read")
                    },
                    **{f"grade {grade}": graded[grade] for grade in grades},
                }
            )
    return pd.DataFrame(rows)


def _severity(verdict: Verdict | None) -> tuple[int, int]:
    """Rank a verdict, so that an animal is lesion-free only if all its slides were read so."""
    if verdict is None:
        return 1, 0
    grade = GRADES.index(verdict.grade) if verdict.grade in GRADES else -1
    return {"no lesion": 0, "unsure": 2, "lesion": 3}[verdict.verdict], grade
