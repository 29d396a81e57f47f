"""OME-Zarr images of two levels, at 0.5 µm."""

import zarr


def write_zarr(path, data, axes, version="0.5", inside=None, name=None, channels=()):
    root = zarr.open_group(path, mode="a", zarr_format=3 if version == "0.5" else 2)
    group = root.create_group(inside) if inside else root
    kinds = {"t": "time", "c": "channel"}
    datasets = []
    for level, step in enumerate((1, 2)):
        steps = [step if axis in "yx" else 1 for axis in axes]
        chunks = [200 if axis in "yx" else 1 for axis in axes]
        thinned = data[tuple(slice(None, None, each) for each in steps)]
        group.create_array(f"s{level}", data=thinned, chunks=tuple(chunks))
        scale = [{"type": "scale", "scale": [0.5 * each for each in steps]}]
        datasets.append({"path": f"s{level}", "coordinateTransformations": scale})
    described = [{"name": a, "type": kinds.get(a, "space"), "unit": "micrometer"} for a in axes]
    multiscale = {"axes": described, "datasets": datasets} | ({"name": name} if name else {})
    for node, attributes in (
        (root, {"bioformats2raw.layout": 3} if inside else {}),
        (group, {"multiscales": [multiscale], "omero": {"channels": list(channels)}}),
    ):
        node.attrs.update({"ome": attributes} if version == "0.5" else attributes)
    return path
