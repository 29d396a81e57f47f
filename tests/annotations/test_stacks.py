import json

import numpy as np
import pytest
import shapely
import tifffile

import napari_slide2pixel as s2p
from tests import making


def test_a_stacks_annotations_are_those_of_its_middle_plane(tmp_path):
    stack = np.stack([making.noise(256, 256)] * 5)
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, photometric="rgb", metadata={"axes": "ZYXS"})
    square = shapely.box(0, 0, 9, 9).__geo_interface__
    features = [
        {"type": "Feature", "geometry": square | {"plane": {"z": z}}, "properties": {"name": z}}
        for z in range(5)
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    slide = s2p.open_slide(tmp_path / "a.ome.tif")
    with pytest.warns(UserWarning, match="4 of 5 shapes lie on other planes"):
        assert s2p.read_annotations(tmp_path / "a.geojson", slide).classes == ["2"]
