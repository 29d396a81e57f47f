"""A WSInfer zoo model's config.json, as a model card. Imports no torch."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from napari_slide2pixel.annotations.class_names import means_no_lesion
from napari_slide2pixel.encoders.card import EncoderCard
from napari_slide2pixel.encoders.weights import CONFIG_FILE, WEIGHTS_FILE
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import digest, file_digest, read_record
from napari_slide2pixel.files.text import comparable, words
from napari_slide2pixel.models.card import Lesion, ModelCard

_ARGUMENTS = {
    "Resize": {"size", "antialias"},
    "ToTensor": set(),
    "Normalize": {"mean", "std", "inplace"},
}


class Step(BaseModel, frozen=True):
    """One preprocessing step in a WSInfer model's config.json."""

    name: Literal["Resize", "ToTensor", "Normalize"]
    arguments: dict[str, Any] | None = None


class ZooConfig(BaseModel, frozen=True):
    """A WSInfer model's config.json."""

    spec_version: Literal["1.0"]
    architecture: str
    num_classes: int = Field(ge=1)
    class_names: list[str]
    patch_size_pixels: int = Field(ge=1)
    spacing_um_px: float = Field(gt=0)
    transform: list[Step]


def read_zoo_config(folder: Path) -> ZooConfig:
    config = read_record(folder / CONFIG_FILE, ZooConfig)
    if not len(set(config.class_names)) == len(config.class_names) == config.num_classes:
        raise Slide2PixelError(f"{folder / CONFIG_FILE} does not name each of its classes once.")
    return config


def default_class(names: Sequence[str]) -> str | None:
    """Return the last of one or two classes, if it can be a lesion. None: the user must choose."""
    first, last = (words(name).replace(" ", "") for name in (names[0], names[-1]))
    denies_the_first = last in (f"no{first}", f"non{first}", f"not{first}")  # as in "notumor"
    if len(names) > 2 or denies_the_first or means_no_lesion(names[-1]):
        return None
    return names[-1]


def zoo_card(folder: Path, class_name: str | None) -> ModelCard:
    """Return the card for finding the named class, or the default one if there is such."""
    config, weights = read_zoo_config(folder), folder / WEIGHTS_FILE
    lesion = _lesion(folder, config.class_names, class_name)
    if not weights.is_file():
        raise Slide2PixelError(
            f"{folder} has no {WEIGHTS_FILE}. TorchScript and pickles could run code."
        )
    sha256 = _digest_once(weights, weights.stat().st_mtime_ns, weights.stat().st_ctime_ns)
    try:
        steps = _steps(config)
        (side,) = set(
            np.ravel(steps.get("Resize", {"size": config.patch_size_pixels})["size"]).tolist()
        )
        scale = steps.get("Normalize", {"mean": 0, "std": 1})
        encoder = EncoderCard(
            architecture=config.architecture,
            source=WEIGHTS_FILE,
            sha256=sha256,
            mean=np.broadcast_to(scale["mean"], 3).tolist(),
            deviation=np.broadcast_to(scale["std"], 3).tolist(),
            resize="bilinear",
            features=None,
        )
        return ModelCard(
            lesions=(Lesion(name=lesion),),
            encoder=encoder,
            head="its own",
            head_sha256=digest(sha256, config.model_dump(), lesion),
            tile_size=side,
            patch_size=config.patch_size_pixels,
            mpp=config.spacing_um_px,
        )
    except (ValueError, KeyError, TypeError) as error:
        raise Slide2PixelError(
            f"{folder / CONFIG_FILE} cannot be followed. It may have one Resize to a square of 32 "
            "to 4096 px, must have ToTensor, and may then have one Normalize; its spacing must be "
            "0.05 to 20 µm."
        ) from error


def _lesion(folder: Path, names: Sequence[str], class_name: str | None) -> str:
    if not class_name:
        if lesion := default_class(names):
            return lesion
        raise Slide2PixelError(
            f"Choose which class of {folder} to look for: {', '.join(names)}.", "class_name"
        )
    if class_name in names:
        return class_name
    if alike := [name for name in names if comparable(name) == comparable(class_name)]:
        return alike[0]
    raise Slide2PixelError(f"{folder} has no class {class_name!r}, only {', '.join(names)}.")


def _steps(config: ZooConfig) -> dict[str, dict[str, Any]]:
    steps: dict[str, dict[str, Any]] = {
        step.name: step.arguments or {} for step in config.transform
    }
    tensors = [step.name for step in config.transform if step.name != "Resize"]
    is_known = all(arguments.keys() <= _ARGUMENTS[name] for name, arguments in steps.items())
    if len(steps) < len(config.transform) or tensors[:1] != ["ToTensor"] or not is_known:
        raise ValueError("an unknown transform")
    return steps


@lru_cache(maxsize=4)
def _digest_once(path: Path, *versions: int) -> str:
    return file_digest(path)
