import gzip
import json

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations import read as reading
from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.annotations.regions import Region, area_from_rings
from tests import making
from tests.slides import scanners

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


def test_gzip_is_read_and_held_to_the_limits(tmp_path, monkeypatch):
    path = tmp_path / "a.geojson.GZ"
    path.write_bytes(gzip.compress(json.dumps(feature()).encode()))
    assert s2p.read_annotations(path).regions[0].geometry.equals(RING)
    for limit, message in (("MOST_VERTICES", "vertices"), ("MOST_BYTES", "MB")):
        monkeypatch.setattr(reading, limit, 9)
        with pytest.raises(s2p.Slide2PixelError, match=f"limit of .* {message}"):
            s2p.read_annotations(path)


def test_qupaths_crop_is_undone_and_a_miss_is_called_out(tmp_path):
    slide = s2p.open_slide(scanners.write_scn(tmp_path / "a.scn", making.noise(512, 512)))
    path = making.write_geojson(tmp_path / "a.geojson", (RING, "A"))
    assert s2p.read_annotations(path, slide).regions[0].geometry.bounds[:2] == scanners.ORIGIN
    with pytest.warns(UserWarning, match="1 of 1 annotations lie outside"):
        uncropped = s2p.read_annotations(path, slide, cropped=False)
    assert uncropped.regions[0].geometry.equals(RING)


@given(st.lists(st.tuples(*[st.integers(0, 2000).map(lambda n: n / 400)] * 2), max_size=9))
def test_what_is_written_is_valid_at_qupaths_precision(tmp_path_factory, ring):
    path, shape = tmp_path_factory.mktemp("written") / "a.geojson", area_from_rings(ring)
    write_geojson(path, [Region(shape, "A")])
    for written in json.loads(path.read_text())["features"]:
        geometry = shapely.geometry.shape(written["geometry"])
        points = shapely.get_coordinates(geometry)
        assert geometry.is_valid or not shape.area
        assert points == pytest.approx(points.round(2))
        assert geometry.area == pytest.approx(shape.area, abs=0.01 * shape.length)


@making.needs_shared
def test_real_qupath_exports_open():
    paths = sorted((making.SHARED / "annotations" / "qupath").iterdir())
    assert paths
    assert all(len(s2p.read_annotations(path)) for path in paths)
