"""Finding the encoder's pretrained weights."""

from dataclasses import dataclass
from pathlib import Path

from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.storage import file_digest

DEFAULT_WEIGHTS = "timm/resnet50.tv_in1k"
HUB_FILE = "model.safetensors"


@dataclass(frozen=True)
class Weights:
    source: str
    path: Path
    sha256: str
    from_hub: bool


def local_weights(path: Path) -> Weights:
    if not path.is_file():
        raise Slide2PixelError(f"The weights file {path} does not exist.")
    return Weights(path.name, path, file_digest(path), from_hub=False)


def hub_weights(name: str, offline_advice: str) -> Weights:
    """Return weights from the Hugging Face hub, with no request if they are on disk already."""
    import huggingface_hub

    path = huggingface_hub.try_to_load_from_cache(name, HUB_FILE)
    if not isinstance(path, str):
        try:
            # This fails at once with no network, where the download would go on trying.
            url = huggingface_hub.hf_hub_url(name, HUB_FILE)
            huggingface_hub.get_hf_file_metadata(url, token=False, timeout=30)
            path = huggingface_hub.hf_hub_download(name, HUB_FILE, token=False)
        except Exception as error:  # the hub's client has no one base class for its failures
            raise Slide2PixelError(
                f"The encoder's weights, {name}, could not be downloaded. Check the network, or "
                f"fetch {HUB_FILE} from https://huggingface.co/{name} on another computer and "
                f"{offline_advice}."
            ) from error
    return Weights(name, Path(path), file_digest(Path(path)), from_hub=True)
