"""Finding pretrained weights, on disk or on the Hugging Face hub."""

import re
from dataclasses import dataclass
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.storage import StrPath, file_digest

DEFAULT_ENCODER = "timm/resnet50.tv_in1k"
WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"


@dataclass(frozen=True)
class Weights:
    """A file of pretrained weights, with its source and its hash."""

    source: str
    path: Path
    sha256: str
    from_hub: bool


def is_hub_name(source: StrPath) -> bool:
    """Tell OWNER/NAME from a path. A mistyped name in a folder here must not be sent anywhere."""
    name = Path(source).as_posix()
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not Path(name).parent.exists()


def weights_from(source: StrPath, offline_advice: str) -> Weights:
    """Return the weights that a hub name, a folder or a file stands for."""
    path = Path(source)
    if is_hub_name(source):
        return hub_weights(path.as_posix(), offline_advice)
    return local_weights(path / WEIGHTS_FILE if path.is_dir() else path)


def local_weights(path: Path) -> Weights:
    if not path.is_file():
        raise Slide2PixelError(f"The weights file {path} does not exist.")
    return Weights(path.name, path.absolute(), file_digest(path), from_hub=False)


def hub_weights(name: str, offline_advice: str) -> Weights:
    path = hub_file(name, WEIGHTS_FILE, offline_advice)
    return Weights(name, path, file_digest(path), from_hub=True)


def hub_file(name: str, file: str, offline_advice: str) -> Path:
    """Return a model's file, with no request if it is on disk already."""
    import huggingface_hub

    try:
        if isinstance(path := huggingface_hub.try_to_load_from_cache(name, file), str):
            return Path(path)
        # This fails at once with no network, where the download would go on trying.
        url = huggingface_hub.hf_hub_url(name, file)
        huggingface_hub.get_hf_file_metadata(url, token=False, timeout=30)
        return Path(huggingface_hub.hf_hub_download(name, file, token=False))
    except Exception as error:  # the hub's client has no one base class for its failures
        raise Slide2PixelError(
            f"{file} of {name} could not be downloaded. Check the name and the network, or fetch "
            f"it from https://huggingface.co/{name} on another computer and {offline_advice}."
        ) from error
