"""The head: from a tile's features to two logits, lesion-free first."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save
from torch import nn

from napari_slide2pixel.encoders.runtimes.engine import Features
from napari_slide2pixel.results.lesions import joined, part_of

HIDDEN_WIDTHS = (2048, 1024)


def empty_head(widths: Sequence[int]) -> nn.Sequential:
    """Return linear layers of these widths with ReLU between, their weights not yet set."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.utils.skip_init(nn.Linear, inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def lesion_logit(outputs: torch.Tensor) -> torch.Tensor:
    """Return the logit whose sigmoid is the softmax score. Unlike the score it never saturates."""
    return outputs[..., 1] - outputs[..., 0]


def tile_logits(head: nn.Module, features: Features) -> NDArray[np.float64]:
    with torch.inference_mode():
        parts = [lesion_logit(head(part)) for part in torch.from_numpy(features).split(256)]
        return torch.cat(parts).double().numpy()


def head_bytes(heads: Sequence[nn.Module]) -> bytes:
    """Return the file that holds a head for each lesion."""
    return save(joined([head.state_dict() for head in heads]))


def load_head(path: Path, place: int = 0) -> nn.Sequential:
    state = part_of(load_file(path), place)
    matrices = [state[key] for key in sorted(state) if key.endswith("weight")]
    head = empty_head([matrices[0].shape[1], *(len(matrix) for matrix in matrices)])
    head.load_state_dict(state)
    return head.eval().requires_grad_(False)
