"""Which model and settings an evaluation's folder belongs to."""

from collections.abc import Collection, Sequence
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.evaluating.summary import SUMMARY_FILE
from napari_slide2pixel.files.storage import REPORT_FILE, digest, write_bytes
from napari_slide2pixel.models.card import ModelCard

_SETTINGS_FILE = "settings.sha256"
_VERSION_1_FIELDS = [
    *("format_version", "lesion", "positive_label", "synthetic", "encoder", "head", "head_sha256"),
    *("tile_size", "mpp", "patch_size", "tissue_rule", "seed", "performance", "studies", "slides"),
    *("calibration", "familiar_sha256"),
]
_LATER_ENCODER_FIELDS = {"cut_before", "transformer", "cell_pixels", "licence"}


def settings_digests(card: ModelCard, options: Sequence[object]) -> tuple[str, str]:
    """Return the digest of a model with its options, and the one that format version 1 gave it."""
    own = digest(card.model_dump(mode="json"), card.lesion, *options)
    return own, digest(_in_version_1(card), *options)


def require_own(out: Path, digests: Collection[str], overwrite: bool) -> None:
    if not (out / _SETTINGS_FILE).is_file():
        if out.is_file() or any(out.glob("[!.]*")):
            raise Slide2PixelError(f"{out} holds other files. Choose a new folder.")
    elif (out / _SETTINGS_FILE).read_bytes() not in map(str.encode, digests) and not overwrite:
        raise Slide2PixelError(
            f"{out} holds an evaluation with another model or other settings. Choose a new folder.",
            "overwrite",
        )


def withdraw_summary(out: Path, settings: str) -> None:
    """Remove what sums up the slides, as one of them is about to change."""
    for name in (SUMMARY_FILE, REPORT_FILE):
        (out / name).unlink(missing_ok=True)
    write_bytes(out / _SETTINGS_FILE, settings.encode())


def _in_version_1(card: ModelCard) -> dict[str, object]:
    added = {"performance": {"healthy_slides", "healthy_slides_cleared"}}
    fields = card.model_dump(mode="json", exclude={"encoder": _LATER_ENCODER_FIELDS})
    fields |= card.lesions[0].model_dump(mode="json", exclude=added)
    fields |= {"format_version": 1, "lesion": card.lesion}
    fields["tissue_rule"]["mask"] = "stain-region-1"  # a zoo model's card names today's rule
    return {name: fields[name] for name in _VERSION_1_FIELDS}
