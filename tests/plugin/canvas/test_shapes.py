import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from napari.layers import Image, Layer, Shapes

import napari_slide2pixel as s2p
from napari_slide2pixel.plugin.canvas import outlines
from napari_slide2pixel.plugin.canvas.placement import grid_transform, layer_to_slide
from napari_slide2pixel.plugin.canvas.shapes import annotation_layer_data, annotations_of
from napari_slide2pixel.slides.scan import Stage
from tests import making
from tests.annotations.test_xml import NDPA
from tests.slides import scanners

PLUGIN = "napari-slide2pixel"
RING = shapely.box(10.25, 10, 90, 90) - shapely.box(20, 20, 30, 30) - shapely.box(50, 50, 70, 70)
PAIR = shapely.MultiPolygon([shapely.box(100, 0, 110, 10), shapely.box(120, 0, 130, 10)])
SHAPES = [(RING, "Nécrose"), (PAIR, "Fat"), (shapely.MultiPoint([(5, 5), (9, 9)]), "Mitosis")]


def saved(path):
    return [(r.geometry, r.class_name) for r in s2p.read_annotations(path).regions]


@pytest.fixture
def cropped_slide(tmp_path):
    return scanners.write_scn(tmp_path / "a.scn", making.noise(512, 512))


@pytest.mark.parametrize("order", [1, -1], ids=["slide first", "annotations first"])
def test_load_edit_save_load_loses_nothing(user, cropped_slide, tmp_path, order):
    source = making.write_geojson(tmp_path / "in.geojson", *SHAPES)
    for path in (cropped_slide, source)[::order]:
        user.viewer.open(path, plugin=PLUGIN)
    layer = user.viewer.layers["in annotations"]
    placed = annotations_of(layer, user.canvas.current.layer).regions[0].geometry
    assert placed.bounds[:2] == pytest.approx(np.add(scanners.ORIGIN, (10.25, 10)))
    layer.save(str(tmp_path / "same.geojson"), plugin=PLUGIN)
    assert saved(tmp_path / "same.geojson") == SHAPES

    data = [shape.copy() for shape in layer.data]
    data[0][np.isclose(data[0], np.add(scanners.ORIGIN[::-1], 89.5)).all(axis=1)] += 5
    layer.data = data
    layer.add_rectangles([np.add(scanners.ORIGIN[::-1], [(199.5, 199.5), (209.5, 219.5)])])
    user.go_to(user.metrics)
    user.will_choose(tmp_path / "edited.geojson")
    user.wait(user.metrics.save_button.isEnabled)
    user.press(user.metrics.save_button)
    (drawn, _), (ring, name), *rest = saved(tmp_path / "edited.geojson")
    assert drawn.equals(shapely.box(200, 200, 220, 210))
    assert (name, len(ring.interiors), rest) == ("Nécrose", 2, SHAPES[1:])
    before, after = ({*map(tuple, shapely.get_coordinates(each))} for each in (RING, ring))
    assert after == before - {(90, 90)} | {(95, 95)}


def test_the_switch_for_uncropped_projects_and_the_note_on_strays(user, cropped_slide, tmp_path):
    user.open_slide(cropped_slide)
    far = shapely.box(800, 300, 900, 400)
    user.open_annotations(making.write_geojson(tmp_path / "in.geojson", (far, "A")))
    user.wait(lambda: "outside the slide" in user.metrics.strays.text())
    user.metrics.cropped_box.native.click()
    user.wait(lambda: not user.metrics.strays.text())
    layer = user.viewer.layers[-1]
    assert annotations_of(layer, user.canvas.current.layer).regions[0].geometry.equals(far)
    layer.save(str(tmp_path / "out.geojson"), plugin=PLUGIN)
    assert saved(tmp_path / "out.geojson") == [(far, "A")]


def test_ndpa_lands_on_its_slide(user, slide_path, tmp_path):
    user.open_slide(slide_path)
    view = user.canvas.current
    view.slide.stage = Stage((2_000_000, -1_000_000), (500, 500))
    (tmp_path / "a.ndpi.ndpa").write_text(NDPA)
    (layer,) = user.viewer.open(tmp_path / "a.ndpi.ndpa", plugin=PLUGIN)
    expected = s2p.read_annotations(tmp_path / "a.ndpi.ndpa", view.slide)
    assert annotations_of(layer, view.layer).regions == expected.regions
    assert layer.data[0].mean(axis=0) == pytest.approx((195, 330), abs=0.1)


def test_thinned_shapes_keep_their_full_geometry_through_edits(tmp_path, monkeypatch):
    monkeypatch.setattr(outlines, "MOST_SHOWN_VERTICES", 100)
    full = shapely.Point(500, 500).buffer(400, 200) - shapely.Point(500, 500).buffer(100, 100)
    path = making.write_geojson(tmp_path / "a.geojson", (full, "A"))
    layer = Layer.create(*annotation_layer_data(path))

    def geometry():
        return annotations_of(layer, None).regions[0].geometry

    (shown,) = layer.data
    assert len(shown) < 100
    assert geometry() == full
    layer.data = [shown + np.float32(7)]
    assert geometry().equals_exact(shapely.transform(full, lambda xy: xy + 7), 1e-3)
    layer.data = [np.insert(shown, 3, shown[2:4].mean(axis=0), axis=0)]
    assert shapely.get_num_coordinates(geometry()) > 0.95 * shapely.get_num_coordinates(full)
    assert geometry().symmetric_difference(full).area < 0.001 * full.area


def test_names_and_measurements_are_written_back(tmp_path):
    kind = {"name": "A", "color": [1, 2, 3]}
    properties = {"name": "Focus 1", "measurements": {"Grade": 2}, "classification": kind}
    feature = {"type": "Feature", "id": "x", "geometry": PAIR.__geo_interface__}
    (tmp_path / "a.geojson").write_text(json.dumps(feature | {"properties": properties}))
    layer = Layer.create(*annotation_layer_data(tmp_path / "a.geojson"))
    layer.save(str(tmp_path / "b.geojson"), plugin=PLUGIN)
    (written,) = json.loads((tmp_path / "b.geojson").read_text())["features"]
    assert (written["id"], written["properties"]) == ("x", properties)
    layer.data = [shape * 1.1 for shape in layer.data]
    layer.save(str(tmp_path / "b.geojson"), plugin=PLUGIN)
    (written,) = json.loads((tmp_path / "b.geojson").read_text())["features"]
    assert list(written["properties"]) == ["name", "classification"]


@given(st.floats(0.05, 20), st.integers(1, 2000), st.floats(-1e4, 1e4))
def test_a_grids_cells_lie_on_their_slide_pixels(mpp, cell, shift):
    slide_layer = Image(np.zeros((2, 2)), scale=(mpp, mpp), translate=(shift, 0))
    matrix, offset = layer_to_slide(Shapes(**grid_transform(slide_layer, cell)), slide_layer)
    assert np.array([200, 150]) @ matrix + offset == pytest.approx(
        [200 * cell, 150 * cell], abs=1e-3
    )
