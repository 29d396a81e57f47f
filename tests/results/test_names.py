from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from napari_slide2pixel.results.names import unique_names

folders = st.lists(st.sampled_from(["a", "A", "b"]), max_size=2)
files = st.sampled_from(["a.svs", "A.svs", "a.tif", "b.ome.tif"])
paths = st.lists(
    st.builds(lambda parts, file: Path("/", *parts, file), folders, files), unique=True
)


@given(paths, paths)
def test_names_are_unique_in_any_case_and_earlier_ones_last(earlier, later):
    taken = unique_names(earlier, {})
    names = unique_names(later, taken)
    assert taken.items() <= names.items()
    assert len({name.casefold() for name in names.values()}) == len({*earlier, *later})
