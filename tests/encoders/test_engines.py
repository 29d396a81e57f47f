import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch

from napari_slide2pixel.encoders import encoder
from napari_slide2pixel.encoders.runtimes.onnx_engine import OnnxEngine, cached_graph
from napari_slide2pixel.encoders.runtimes.torch_engine import TorchEngine
from tests import making
from tests.making import TILE

CPU = torch.device("cpu")
TILES = [making.liver(TILE, TILE, seed=seed) for seed in range(2)]


def test_torch_runs_what_cannot_be_exported_with_the_same_features(model, monkeypatch, tmp_path):
    def fail(*_):
        raise RuntimeError("no such operator")

    monkeypatch.setattr(encoder, "best_device", lambda: CPU)
    parts = (model.card.encoder, TILE, lambda: deepcopy(model.encoder.network))
    onnx = encoder.Encoder(*parts).exact
    monkeypatch.setenv("SLIDE2PIXEL_CACHE", str(tmp_path))
    monkeypatch.setattr(encoder, "exported", fail)
    fallen = encoder.Encoder(*parts)
    assert (type(onnx), type(fallen.exact), fallen.can_screen) == (OnnxEngine, TorchEngine, False)
    assert fallen.exact.features(TILES) == pytest.approx(onnx.features(TILES), abs=1e-3)


def test_half_precision_is_close(model):
    rough, exact = model.encoder.half.features(TILES[:1]), model.encoder.exact.features(TILES[:1])
    assert 0 < np.abs(rough - exact).mean() < 0.02 * exact.mean()


def test_a_graph_built_twice_at_once_or_damaged_still_comes_back_whole(empty_cache):
    both = threading.Barrier(2, timeout=30)

    def build():
        both.wait()
        return b"graph"

    with ThreadPoolExecutor(2) as pool:
        (path,) = set(pool.map(cached_graph, ["key"] * 2, [build] * 2))
    assert cached_graph("key", None).read_bytes() == b"graph"
    path.write_bytes(b"grape")
    assert cached_graph("key", lambda: b"graph").read_bytes() == b"graph"
