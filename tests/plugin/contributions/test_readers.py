import functools
import hashlib
import re
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import shapely
from PIL import Image

import napari_slide2pixel as s2p
from napari_slide2pixel.demo.study import SAMPLE
from napari_slide2pixel.plugin.canvas.registry import Role
from napari_slide2pixel.plugin.canvas.shapes import annotations_of
from napari_slide2pixel.plugin.contributions import samples
from napari_slide2pixel.plugin.contributions.launch import open_viewer
from napari_slide2pixel.results.folder import ResultsFolder
from tests import making
from tests.slides import scanners
from tests.slides.test_formats import write_zarr

PLUGIN = "napari-slide2pixel"


@pytest.mark.parametrize("order", [1, -1], ids=["slide first", "annotations first"])
def test_annotations_lie_on_their_slide_with_their_holes(user, slide_path, tmp_path, order):
    ring = shapely.box(100, 50, 300, 250) - shapely.box(150, 100, 200, 150)
    outlines = making.write_geojson(tmp_path / "ring.geojson", (ring, "Necrosis"))
    for path in (slide_path, outlines)[::order]:
        user.viewer.open(path, plugin=PLUGIN)
    user.look_at(200, 150, 2)
    slide_layer, shapes = user.viewer.layers
    assert [str(unit) for unit in slide_layer.units] == ["micrometer"] * 2
    assert annotations_of(shapes, slide_layer).regions[0].geometry.equals(ring)
    rows, columns = np.nonzero(user.see_only(shapes).any(axis=-1))
    centre = (columns.min() + columns.max() + 1) / 2, (rows.min() + rows.max() + 1) / 2
    assert centre == pytest.approx(user.on_screen(200, 150), abs=1)

    shapes.data = [shapes.data[0] + (0, 10)]
    moved = shapely.transform(ring, lambda points: points + np.array([10, 0]))
    assert annotations_of(shapes, slide_layer).regions[0].geometry.equals(moved)


def test_every_backend_opens_in_the_viewer(user, tmp_path):
    pixels = making.liver(512, 512)
    Image.fromarray(pixels).save(tmp_path / "région 1.PNG")
    for path in (
        making.write_svs(tmp_path / "a.SVS", pixels),
        scanners.write_mrxs(tmp_path / "b.mrxs", pixels),
        write_zarr(tmp_path / "c.ome.zarr", pixels, "yxc"),
        tmp_path / "région 1.PNG",
        making.write_slide(tmp_path / "grey.tif", pixels[..., 1]),
    ):
        user.viewer.open(path, plugin=PLUGIN)
        assert user.session.current.slide.path == path
    assert "viewed but not scored: it has one channel" in user.score.hint.text()


def test_the_synthetic_sample_comes_with_its_outlines(user):
    slide_layer, shapes = user.viewer.open_sample(PLUGIN, "synthetic-liver")
    assert "synthetic" in slide_layer.name
    assert shapes.nshapes == SAMPLE.foci
    assert np.array_equal(shapes.scale, slide_layer.scale)


@pytest.fixture
def server(slide_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=slide_path.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_real_sample_is_checked_and_kept(user, server, slide_path, monkeypatch, empty_cache):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(samples, "REAL_URL", f"{server}/{slide_path.name}")
    with pytest.raises(s2p.Slide2PixelError, match="could not be downloaded whole"):
        samples.real_skin()
    monkeypatch.setattr(samples, "REAL_SHA256", hashlib.sha256(slide_path.read_bytes()).hexdigest())
    samples.real_skin()
    monkeypatch.setattr(samples, "REAL_URL", f"{server}/gone/{slide_path.name}")
    (layer,) = user.viewer.open_sample(PLUGIN, "cmu-1-small-region")
    assert np.array_equal(layer.data.compute(), making.unseen_pixels())


def test_view_opens_results_on_the_top_slide_explained(user, results):
    s2p.report_study(results, leading=1)
    open_viewer(results, make_viewer=lambda: user.viewer)
    assert set(user.figures()["slide"]) == {ResultsFolder(results).ranked()[0].name}
    assert user.canvas.current.overlays[Role.ATTRIBUTION].visible


@pytest.mark.parametrize("name", ["Score", "Explain", "Metrics", "Study", "Train"])
def test_each_widget_opens_by_itself_and_says_what_to_do(user, name):
    _, widget = user.viewer.window.add_plugin_dock_widget(PLUGIN, name)
    user.wait(lambda: re.search("a slide|a manifest", widget.hint.text()))
    assert widget.session is user.session
