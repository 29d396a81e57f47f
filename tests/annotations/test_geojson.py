import json

import pytest
import shapely

import napari_slide2pixel as s2p
from tests import making

RING = shapely.box(0, 0, 10, 10) - shapely.box(2, 2, 5, 6)


def feature(shape=RING, **properties):
    return {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}


def read(tmp_path, document):
    (tmp_path / "a.geojson").write_text(json.dumps(document))
    return s2p.read_annotations(tmp_path / "a.geojson")


@pytest.mark.parametrize(
    "document",
    [feature(), [feature()], {"type": "FeatureCollection", "features": [feature()]}],
    ids=["single", "list", "collection"],
)
def test_a_hole_is_not_annotated(tmp_path, document):
    assert read(tmp_path, document).mask(0, 0, 12, 12).sum() == 100 - 12


@pytest.mark.parametrize(
    ("properties", "name", "colour"),
    [
        ({"classification": {"name": "Tumor", "color": [200, 0, 1]}}, "Tumor", (200, 0, 1)),
        ({"classification": {"name": "Tumor", "colorRGB": -3670015}}, "Tumor", (200, 0, 1)),
        ({"classification": {"names": ["Tumor", "Positive"]}}, "Tumor: Positive", None),
        ({"name": "Focus"}, "Focus", None),
        ({}, "Unclassified", None),
    ],
)
def test_class_and_colour(tmp_path, properties, name, colour):
    (region,) = read(tmp_path, feature(**properties)).regions
    assert (region.class_name, region.colour) == (name, colour)


def test_points_and_lines_are_kept_but_cover_nothing(tmp_path):
    shapes = [shapely.Point(1.5, 1.5), shapely.LineString([(0, 0.5), (9, 0.5)])]
    annotations = read(tmp_path, [feature(shape) for shape in shapes])
    assert len(annotations) == 2
    assert not annotations.mask(0, 0, 10, 10).any()


@pytest.mark.parametrize(
    "text",
    ["", "{", "[1]", "null", '{"a": 1}', '{"type": "Polygon", "coordinates": [[[0, NaN]]]}'],
)
def test_other_content_gets_a_message(tmp_path, text):
    (tmp_path / "a.geojson").write_text(text)
    with pytest.raises(s2p.Slide2PixelError, match=r"a\.geojson"):
        s2p.read_annotations(tmp_path / "a.geojson")


@making.needs_shared
def test_real_qupath_exports_open():
    paths = sorted((making.SHARED / "annotations" / "qupath").iterdir())
    assert paths
    assert all(len(s2p.read_annotations(path)) for path in paths)
