"""A model in WSInfer's format, or packed into one file."""

import copy
import tempfile
import zipfile
from pathlib import Path

import torch
from torch import nn

from napari_slide2pixel.encoders.layers import probe_batch
from napari_slide2pixel.encoders.weights import CONFIG_FILE
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import StrPath, require_free, require_model_place, write_bytes
from napari_slide2pixel.models.card import ModelCard
from napari_slide2pixel.models.model import Model
from napari_slide2pixel.models.wsinfer import Step, ZooConfig

TORCHSCRIPT_FILE = "torchscript_model.pt"


def export_wsinfer(model: Model, out: StrPath, *, overwrite: bool = False) -> None:
    """Write a model in the format that WSInfer and its QuPath extension read.

    A cell model becomes a scorer of single tiles: it gives the best window among the tile's own
    cells, glass and pen included, and no outlines.

    Args:
        model: The model to export, for its chosen lesion alone.
        out: The folder for `config.json` and `torchscript_model.pt`.
        overwrite: Whether to replace an earlier export in that folder.

    Raises:
        Slide2PixelError: The folder is in use or cannot be written.
    """
    out, card = Path(out).absolute(), model.card
    require_model_place(out, {CONFIG_FILE, TORCHSCRIPT_FILE}, overwrite)
    lesion = f"{card.lesion} (synthetic model)" if card.synthetic else card.lesion
    config = ZooConfig(
        spec_version="1.0",
        architecture=f"{card.encoder.architecture} with a slide2pixel head",
        num_classes=2,
        class_names=[f"no {card.lesion} found", lesion],
        patch_size_pixels=card.patch_size or card.tile_size,
        spacing_um_px=card.mpp,
        transform=[
            Step(name="Resize", arguments={"size": card.tile_size}),
            Step(name="ToTensor"),
            Step(
                name="Normalize",
                arguments={"mean": card.encoder.mean, "std": card.encoder.deviation},
            ),
        ],
    )
    whole = copy.deepcopy(nn.Sequential(model.encoder.network, model.head)).eval()
    with atomic(out) as draft:
        write_bytes(
            draft / CONFIG_FILE, config.model_dump_json(indent=2, exclude_none=True).encode()
        )
        torch.jit.trace(whole, probe_batch(card.tile_size)).save(draft / TORCHSCRIPT_FILE)


def pack_model(model: Model, out: StrPath, *, overwrite: bool = False) -> None:
    """Write a trained model and its encoder's weights into one file, for use with no network.

    The weights keep their licence, which may forbid passing the file on.

    Args:
        model: A model that `train_model` made.
        out: The file to write, by custom ending in `.s2p`. `load_model` reads it.
        overwrite: Whether to replace that file.

    Raises:
        Slide2PixelError: The model is a zoo model or a wrapped one, or `out` is in use.
    """
    out = Path(out)
    if model.card.head == "its own":
        raise Slide2PixelError(f"{model.folder} was not trained here, and cannot be packed.")
    if out.is_dir():
        raise Slide2PixelError(f"{out} is a folder. Name a file.")
    require_free(out, overwrite)
    with (
        atomic(out) as draft,
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(draft, "w") as archive,
    ):
        model.write_into(Path(folder), with_encoder=True)
        for file in sorted(Path(folder).iterdir()):
            archive.write(file, file.name)


def licence_note(card: ModelCard) -> str:
    """Return what to know before passing on a file that holds the encoder's weights."""
    terms = f"under {card.encoder.licence}" if card.encoder.licence else "under their own licence"
    return (
        f"It holds the weights of {card.encoder.source}, which come {terms}. Check that you may "
        "pass them on. The terms of gated models mostly forbid it."
    )
