"""Where a model may come from: a folder, a packed file, or the hub. Imports torch late."""

import shutil
import zipfile
import zlib
from pathlib import Path

from napari_slide2pixel.encoders.hub_names import is_hub_name
from napari_slide2pixel.encoders.weights import CONFIG_FILE, PICKLED_SUFFIX, WEIGHTS_FILE, hub_file
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.drafts import atomic
from napari_slide2pixel.files.storage import StrPath, cache_folder, file_digest, read_record
from napari_slide2pixel.models.card import CARD_FILE, ModelCard
from napari_slide2pixel.models.wsinfer import read_zoo_config, zoo_card
from napari_slide2pixel.tissue.plan import Tiling

HEAD_FILE, ENCODER_FILE, FAMILIAR_FILE = (
    "head.safetensors",
    "encoder.safetensors",
    "familiar.safetensors",
)
PICKLED_ENCODER_FILE = f"encoder{PICKLED_SUFFIX}"
MODEL_FILES = (CARD_FILE, HEAD_FILE, ENCODER_FILE, PICKLED_ENCODER_FILE, FAMILIAR_FILE)
PACK_SUFFIX = ".s2p"
_MOST_BYTES = 12 * 10**9


def is_zoo_model(folder: Path) -> bool:
    return (folder / CONFIG_FILE).is_file() and not (folder / CARD_FILE).exists()


def model_folder(source: StrPath) -> Path:
    """Return a model's folder, after downloading or unpacking it if need be."""
    if is_hub_name(source):
        name, advice = Path(source).as_posix(), "choose its folder"
        from napari_slide2pixel.encoders.backbones import empty_network
        from napari_slide2pixel.encoders.layers import require_convolutional

        # These refusals come before the weights are fetched.
        architecture = read_zoo_config(
            hub_file(name, CONFIG_FILE, advice=advice).parent
        ).architecture
        require_convolutional(empty_network(architecture), architecture)
        return hub_file(name, WEIGHTS_FILE, advice=advice).parent
    path = Path(source).absolute()
    if path.name in (CARD_FILE, CONFIG_FILE):
        return path.parent
    return _unpacked(path) if path.is_file() else path


def read_card(folder: Path, class_name: str | None = None) -> ModelCard:
    """Return a model's card. `class_name` chooses among its lesions, or a zoo model's classes."""
    if is_zoo_model(folder):
        return zoo_card(folder, class_name)
    if not (folder / CARD_FILE).is_file():
        fault = f"it has no {CARD_FILE}" if folder.exists() else "it does not exist"
        raise Slide2PixelError(
            f"{folder} is not a model: {fault}. Choose a trained model's folder, "
            "a packed model, or a WSInfer model."
        )
    card = read_record(folder / CARD_FILE, ModelCard)
    return card.for_lesion(class_name) if class_name else card


def require_model(folder: Path) -> None:
    """Refuse a folder that holds no model. No class needs to be chosen for this."""
    _card_of_any_class(folder)


def model_tiling(folder: Path) -> Tiling:
    """Return how a model cuts slides, which is the same for all its classes."""
    return _card_of_any_class(folder).tiling


def _card_of_any_class(folder: Path) -> ModelCard:
    if is_zoo_model(folder):
        return zoo_card(folder, read_zoo_config(folder).class_names[0])
    return read_card(folder)


def _unpacked(pack: Path) -> Path:
    try:
        with zipfile.ZipFile(pack) as archive:
            members = [member for member in archive.infolist() if member.filename in MODEL_FILES]
            if CARD_FILE not in archive.namelist():
                raise zipfile.BadZipFile
            if sum(member.file_size for member in members) > _MOST_BYTES:
                raise Slide2PixelError(f"{pack} is past the limit of {_MOST_BYTES // 10**9} GB.")
            folder = cache_folder() / "models" / file_digest(pack)[:16] / pack.stem
            for member in members:
                if not (folder / member.filename).exists():
                    with (
                        atomic(folder / member.filename) as draft,
                        draft.open("wb") as out,
                        archive.open(member) as packed,
                    ):
                        shutil.copyfileobj(packed, out)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise Slide2PixelError(
            f"{pack} is not a packed model, or is damaged. Copy it again."
        ) from error
    return folder
