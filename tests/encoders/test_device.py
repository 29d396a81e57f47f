"""The choice of a device and its rules, as far as they can be seen without a GPU."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.backbones import normalised
from napari_slide2pixel.encoders.runtimes import device
from napari_slide2pixel.encoders.runtimes.torch_engine import TorchEngine

CPU, CUDA, MPS = map(torch.device, ("cpu", "cuda", "mps"))
without_cuda = pytest.mark.skipif(torch.cuda.is_available(), reason="the card must be absent")


def wrapped():
    network = nn.Sequential(
        nn.Conv2d(3, 4, 3, 4), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, 4), nn.Flatten()
    ).append(nn.Linear(4 * 4 * 4, 2))
    return s2p.wrap_model(network, mpp=0.5, tile_size=64)


def precision_flags():
    cudnn = torch.backends.cudnn
    owners = (cudnn, cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul)
    return [cudnn.deterministic, cudnn.benchmark, *(owner.fp32_precision for owner in owners)]


@pytest.fixture(autouse=True)
def _nothing_chosen(monkeypatch):
    monkeypatch.delenv("SLIDE2PIXEL_DEVICE", raising=False)


@without_cuda
@pytest.mark.usefixtures("empty_cache")
def test_a_card_that_is_reported_but_fails_gives_way_to_the_processor(monkeypatch, slide):
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        with pytest.warns(UserWarning, match=r"GPU \(cuda\) does not work here, so the processor"):
            model = wrapped()
    assert model.encoder.device == CPU
    assert 0 < s2p.explain_tile(slide, model, 0, 0).score < 1


def test_a_card_that_gives_wrong_sums_is_not_used(monkeypatch):
    monkeypatch.setattr(nn.functional, "conv2d", lambda *_: torch.zeros(8, 8, 1, 1))
    assert "wrong sums" in device._trial_fault.__wrapped__("cpu")


def test_the_variable_chooses(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(device, "_trial_fault", lambda name: None)
    for value, expected in {"": CUDA, " CPU ": CPU, "mps": MPS}.items():
        monkeypatch.setenv("SLIDE2PIXEL_DEVICE", value)
        assert device.best_device() == expected
    monkeypatch.setenv("SLIDE2PIXEL_DEVICE", "gpu")
    with pytest.raises(s2p.Slide2PixelError, match=r"is 'gpu'\. Set it to cpu, cuda or mps"):
        wrapped()


@without_cuda
def test_a_chosen_card_that_is_absent_is_named(monkeypatch):
    monkeypatch.setenv("SLIDE2PIXEL_DEVICE", "cuda")
    with pytest.warns(UserWarning, match="SLIDE2PIXEL_DEVICE asks for cuda, which does not work"):
        assert wrapped().encoder.device == CPU


def test_the_processors_work_leaves_the_precision_flags_alone(monkeypatch, slide):
    monkeypatch.setenv("SLIDE2PIXEL_DEVICE", "cpu")
    model, before, seen = wrapped(), precision_flags(), []
    model.encoder.network.register_forward_pre_hook(lambda *_: seen.append(precision_flags()))
    s2p.explain_tile(slide, model, 0, 0)
    TorchEngine(model.encoder.fused(), normalised, CPU).features([slide.read(0, 0, 64, 64)])
    assert seen
    assert all(flags == before for flags in seen)


def test_threads_take_turns_on_the_card_and_leave_its_flags_as_they_were():
    before, entered = precision_flags(), threading.Event()

    def second():
        with device.using(CUDA):
            entered.set()
            return precision_flags()

    with ThreadPoolExecutor(1) as pool:
        with device.using(MPS):
            assert precision_flags() == before
            inside = pool.submit(second)
            assert not entered.wait(0.1)
        assert "tf32" not in inside.result()
    with pytest.raises(ZeroDivisionError), device.using(CUDA):
        _ = 1 / 0
    assert precision_flags() == before


def test_precision_that_other_code_has_set_in_either_style_is_put_back():
    # In a process of its own, as some of these flags cannot be unset.
    script = """
import torch
from napari_slide2pixel.encoders.runtimes.device import using
cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
torch.set_float32_matmul_precision("high")
cudnn.benchmark, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = True, "tf32", "ieee"
with using(torch.device("cuda")):
    print(cudnn.benchmark, cudnn.conv.fp32_precision, matmul.fp32_precision)
print(cudnn.benchmark, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision, matmul.allow_tf32)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines() == ["False ieee ieee", "True tf32 ieee True"]


def test_only_the_processor_and_cuda_get_their_channels_last():
    assert device.memory_format(MPS) == torch.contiguous_format
    encoder, tiles = wrapped().encoder, torch.from_numpy(np.zeros((2, 64, 64, 3), np.uint8))
    # "meta" stands in for MPS: it is another device, and its tensors have a layout.
    for name, layout in {"cpu": torch.channels_last, "meta": torch.contiguous_format}.items():
        encoder.device = torch.device(name)
        assert encoder.fused()[0].weight.is_contiguous(memory_format=layout)
        assert normalised(tiles.to(name)).is_contiguous(memory_format=layout)
