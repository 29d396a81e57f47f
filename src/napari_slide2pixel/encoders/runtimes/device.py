"""Which device runs the networks, and the rules for sharing it."""

import functools
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from napari_slide2pixel.errors import RunError

DEVICE_VARIABLE = "SLIDE2PIXEL_DEVICE"
_DEVICES = ("cpu", "cuda", "mps")

# Two threads can abort the process on MPS, and CUDA's precision flags belong to the process.
_gpu_lock = threading.RLock()


def best_device() -> torch.device:
    """Return the device that the user chose, or else a GPU if there is one.

    A GPU that does not work gives way to the processor, with a warning.
    """
    chosen = os.environ.get(DEVICE_VARIABLE, "").strip()
    name = chosen.lower() or _reported_device()
    if name not in _DEVICES:
        raise RunError(f"{DEVICE_VARIABLE} is {chosen!r}. Set it to cpu, cuda or mps, or unset it.")
    if name == "cpu" or not (fault := _trial_fault(name)):
        return torch.device(name)
    gpu = f"{DEVICE_VARIABLE} asks for {name}, which" if chosen else f"The GPU ({name})"
    warnings.warn(
        f"{gpu} does not work here, so the processor (CPU) is used, and is slower. To choose "
        f"the processor yourself, set {DEVICE_VARIABLE} to cpu. The fault: {fault}",
        stacklevel=1,
    )
    return torch.device("cpu")


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """Hold a GPU for this thread alone, set to full precision. On the CPU it does nothing.

    All that touches the device belongs inside the block, copying to it and from it too.
    """
    with ExitStack() as held:
        if device.type != "cpu":
            held.enter_context(_gpu_lock)
        if device.type == "cuda":
            _set_full_precision(held)
        yield


def memory_format(device: torch.device) -> torch.memory_format:
    """Return the layout for networks and batches. On MPS, channels last gives wrong gradients."""
    return torch.channels_last if device.type in ("cpu", "cuda") else torch.contiguous_format


def _reported_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


@functools.cache
def _trial_fault(name: str) -> str | None:
    """Return why a device cannot convolve, or None if it can."""
    device = torch.device(name)
    try:
        with using(device):
            ones = torch.ones(8, 8, 3, 3).to(device)
            sums = torch.nn.functional.conv2d(ones, ones).cpu()
    except Exception as error:  # a torch built without the device raises other types
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None if sums.eq(8 * 3 * 3).all() else "a trial convolution gave wrong sums."


def _set_full_precision(held: ExitStack) -> None:
    """Turn TF32, with its 10-bit mantissa, off until `held` closes, and make results repeatable."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    flags: list[tuple[object, str, object]] = [
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
    ]
    # Since torch 2.9, even reading allow_tf32 raises once other code has set fp32_precision.
    if conv := getattr(cudnn, "conv", None):
        # The parent first: the others, once set, would no longer follow it.
        flags += [(owner, "fp32_precision", "ieee") for owner in (cudnn, conv, cudnn.rnn, matmul)]
    else:
        flags += [(owner, "allow_tf32", False) for owner in (cudnn, matmul)]
    for owner, name, wanted in flags:
        if (before := getattr(owner, name)) != wanted:
            held.callback(setattr, owner, name, before)
            setattr(owner, name, wanted)
