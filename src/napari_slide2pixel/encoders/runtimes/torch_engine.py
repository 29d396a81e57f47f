"""The encoder on a GPU, or on the processor where ONNX Runtime cannot run it."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from napari_slide2pixel.encoders.runtimes.device import using
from napari_slide2pixel.encoders.runtimes.engine import Features, available_cores
from napari_slide2pixel.geometry import Pixels

Normalise = Callable[[torch.Tensor], torch.Tensor]


class TorchEngine:
    """An `Engine` that runs the network in torch, on a GPU or the CPU."""

    def __init__(
        self,
        fused: nn.Module,
        normalise: Normalise,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        with using(device):
            self._network, self._normalise = fused.to(dtype), normalise
        self._device, self._dtype, self._lock = device, dtype, threading.Lock()
        # One thread computes while the others read.
        on_gpu = device.type != "cpu"
        self.batch_size, self.workers = (16, max(2, available_cores())) if on_gpu else (1, 2)

    def features(self, tiles: Sequence[Pixels]) -> Features:
        batch = torch.from_numpy(np.stack(tiles))
        if is_pinned := self._device.type == "cuda":
            batch = batch.pin_memory()
        with self._lock, torch.inference_mode(), using(self._device):
            inputs = self._normalise(batch.to(self._device, non_blocking=is_pinned)).to(self._dtype)
            return np.asarray(self._network(inputs).float().reshape(len(tiles), -1).cpu())
