"""Pathology's foundation models by their short names, as their makers say to build them."""

from dataclasses import dataclass

from napari_slide2pixel.encoders.card import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    Channels,
    TransformerArguments,
)
from napari_slide2pixel.files.text import words

SIDE, MPP = 224, 0.5
"""The tiles that all of them were trained on, in pixels and in µm per pixel."""


@dataclass(frozen=True)
class PathologyModel:
    """Where a model's weights are on the Hugging Face hub, and how it is built and fed."""

    hub_name: str
    architecture: str
    arguments: TransformerArguments
    licence: str
    scale: tuple[Channels, Channels] = (IMAGENET_MEAN, IMAGENET_DEVIATION)


_NO_DERIVATIVES = "CC BY-NC-ND 4.0"
_BIOPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)


def _lunit(architecture: str) -> PathologyModel:
    scale = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
    name, licence = f"1aurent/{architecture}.lunit_dino", "Lunit's non-commercial licence"
    return PathologyModel(name, architecture, TransformerArguments(), licence, scale)


def _kaiko(architecture: str) -> PathologyModel:
    name, halves = f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms", (0.5, 0.5, 0.5)
    licence = "Kaiko's non-commercial licence"
    return PathologyModel(name, architecture, TransformerArguments(), licence, (halves, halves))


MODELS = {
    "UNI": PathologyModel(
        "MahmoodLab/UNI",
        "vit_large_patch16_224",
        TransformerArguments(init_values=1e-5),
        _NO_DERIVATIVES,
    ),
    "UNI2-h": PathologyModel(
        "MahmoodLab/UNI2-h",
        "vit_giant_patch14_224",
        TransformerArguments(
            embed_dim=1536,
            depth=24,
            num_heads=24,
            mlp_ratio=2.66667 * 2,
            init_values=1e-5,
            reg_tokens=8,
            no_embed_class=True,
            swiglu=True,
        ),
        _NO_DERIVATIVES,
    ),
    "Virchow2": PathologyModel(
        "paige-ai/Virchow2",
        "vit_huge_patch14_224",
        TransformerArguments(mlp_ratio=5.3375, init_values=1e-5, reg_tokens=4, swiglu=True),
        _NO_DERIVATIVES,
    ),
    "H-optimus-0": PathologyModel(
        "bioptimus/H-optimus-0",
        "vit_giant_patch14_reg4_dinov2",
        TransformerArguments(img_size=SIDE, init_values=1e-5),
        "Apache 2.0",
        _BIOPTIMUS,
    ),
    "H0-mini": PathologyModel(
        "bioptimus/H0-mini",
        "vit_base_patch14_reg4_dinov2",
        TransformerArguments(img_size=SIDE, mlp_ratio=5.33334, init_values=1e-5, swiglu=True),
        _NO_DERIVATIVES,
        _BIOPTIMUS,
    ),
    "Lunit-S16": _lunit("vit_small_patch16_224"),
    "Lunit-S8": _lunit("vit_small_patch8_224"),
    "Kaiko-S16": _kaiko("vit_small_patch16_224"),
    "Kaiko-S8": _kaiko("vit_small_patch8_224"),
    "Kaiko-B16": _kaiko("vit_base_patch16_224"),
    "Kaiko-B8": _kaiko("vit_base_patch8_224"),
    "Kaiko-L14": _kaiko("vit_large_patch14_reg4_dinov2"),
}
_OTHER_NAMES = {"UNI2": "UNI2-h", "Lunit": "Lunit-S16", "Kaiko": "Kaiko-S16"}


def pathology_model(name: str) -> PathologyModel | None:
    """Return the model of a short name, a hub name or a folder's name, however it is spelled."""
    known = MODELS | {other: MODELS[short] for other, short in _OTHER_NAMES.items()}
    for model in MODELS.values():
        known |= dict.fromkeys((model.hub_name, model.hub_name.partition("/")[2]), model)
    return next((model for own, model in known.items() if _bare(own) == _bare(name)), None)


def _bare(name: str) -> str:
    return words(name).replace(" ", "")
