import gzip
import json
import math

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import napari_slide2pixel as s2p
from napari_slide2pixel.annotations import read as reading
from napari_slide2pixel.annotations.geojson import write_geojson
from napari_slide2pixel.annotations.regions import Region, area_from_rings
from napari_slide2pixel.exports.qupath import write_for_qupath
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
        ({"classification": {"name": "B", "parentClass": {"name": "A"}}}, "A: B", None),
        ({"group": "A", "label": {"value": "B"}, "lineColor": "rgb(1, 2, 3)"}, "A", (1, 2, 3)),
        ({"label": {"value": "B"}, "annotation": {"name": "C"}}, "B", None),
        ({"annotation": {"name": "C"}, "type": "polyline"}, "C", None),
        ({"class": "A", "name": "Annotation 1", "color": "#010203"}, "A", (1, 2, 3)),
        ({"type": "Polygon"}, "Unclassified", None),
        ({"name": "Focus"}, "Focus", None),
        ({}, "Unclassified", None),
    ],
)
def test_class_and_colour(tmp_path, properties, name, colour):
    (region,) = read(tmp_path, feature(**properties)).regions
    assert (region.class_name, region.colour) == (name, colour)


def saved(tmp_path, regions):
    write_geojson(tmp_path / "saved.geojson", regions)
    return json.loads((tmp_path / "saved.geojson").read_bytes())["features"]


def test_nested_objects_are_read_and_saved_once(tmp_path):
    inner = feature(classification="Tumor", childObjects=[feature(classification="Mitosis")])
    root = {"type": "Feature", "geometry": None, "properties": {"childObjects": [inner]}}
    annotations = read(tmp_path, {"root": root})
    assert annotations.classes == ["Mitosis", "Tumor"]
    assert len(read(tmp_path, saved(tmp_path, annotations.regions))) == 2


def test_dsas_circles_and_turned_rectangles(tmp_path):
    turned = {"type": "rectangle", "width": 40, "height": 10, "rotation": math.pi / 2}
    elements = [
        turned | {"center": [50, 50, 0], "group": "roi"},
        {"type": "polyline", "closed": True, "points": [[0, 0, 0], [8, 0, 0], [8, 8, 0]]},
        {"type": "heatmap", "points": []},
    ]
    box, triangle = read(tmp_path, [{"annotation": {"name": "A", "elements": elements}}]).regions
    assert (box.class_name, box.geometry.bounds) == ("roi", pytest.approx((45, 30, 55, 70)))
    assert (triangle.class_name, triangle.geometry.area) == ("A", 32)
    (circle,) = read(tmp_path, feature(shapely.box(0, 0, 20, 20), type="circle", radius=10)).regions
    assert circle.geometry.area == pytest.approx(math.pi * 100, rel=1e-4)


def test_every_class_is_written_with_a_colour(tmp_path):
    stated = [{"name": "A"}, "A", {"names": ["A", "B"]}, {"name": "A", "colorRGB": 0x010203}]
    carried = read(tmp_path, [*(feature(classification=s) for s in stated), feature(group="A")])
    written = saved(tmp_path, [*carried.regions, Region(RING, "A")])
    colours = [each["properties"]["classification"]["color"] for each in written]
    assert colours[3] == [1, 2, 3]
    assert colours[0] == colours[1] == colours[4] == colours[5] != colours[2]
    assert read(tmp_path, written).classes == ["A", "A: B"]


def test_a_cells_nucleus_moves_with_it_and_is_saved(tmp_path):
    slide = s2p.open_slide(scanners.write_scn(tmp_path / "a.scn", making.noise(512, 512)))
    nucleus = shapely.box(6, 6, 9, 9)
    read(tmp_path, feature(objectType="cell") | {"nucleusGeometry": nucleus.__geo_interface__})
    (cell,) = s2p.read_annotations(tmp_path / "a.geojson", slide).regions
    assert cell.geometry.contains(cell.nucleus)
    write_for_qupath(tmp_path / "b.geojson", [cell], slide.qupath_origin)
    (written,) = json.loads((tmp_path / "b.geojson").read_bytes())["features"]
    assert shapely.geometry.shape(written["nucleusGeometry"]).equals(nucleus)


def on(name, **plane):
    flat = feature(name=name)
    return flat | {"geometry": flat["geometry"] | {"plane": {"c": -1, "z": 0, "t": 0} | plane}}


def test_planes_are_not_merged(tmp_path):
    with pytest.warns(UserWarning, match="2 of 3 shapes lie on other planes"):
        annotations = read(tmp_path, [on("middle", z=2), feature(name="first"), on("later", t=1)])
    assert annotations.classes == ["first"]
    with pytest.warns(UserWarning, match="other planes"):
        (region,), _ = reading.read_regions(tmp_path / "a.geojson", plane=2)
    assert region.class_name == "middle"
    with_drawn = [*read(tmp_path, on("only", z=2)).regions, Region(RING, "drawn")]
    assert read(tmp_path, saved(tmp_path, with_drawn)).classes == ["drawn", "only"]
    write_geojson(tmp_path / "b.geojson", [Region(RING)], plane=2)
    (written,) = json.loads((tmp_path / "b.geojson").read_bytes())["features"]
    assert written["geometry"]["plane"] == {"c": -1, "z": 2, "t": 0}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_json_is_unicode_or_gets_a_message(tmp_path, encoding):
    path = tmp_path / "a.geojson"
    path.write_text(json.dumps(feature(name="Nécrose"), ensure_ascii=False), encoding)
    if encoding == "cp1252":
        with pytest.raises(s2p.Slide2PixelError, match="not text in UTF-8"):
            s2p.read_annotations(path)
    else:
        assert s2p.read_annotations(path).classes == ["Nécrose"]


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
    with pytest.warns(UserWarning, match="lie outside"):
        uncropped = s2p.read_annotations(path, s2p.open_slide(slide.path, cropped=False))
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
