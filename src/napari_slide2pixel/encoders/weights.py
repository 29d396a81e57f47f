"""Finding pretrained weights, on disk or on the Hugging Face hub."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from napari_slide2pixel.encoders.hub_names import is_hub_name
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.files.hashes import file_digests
from napari_slide2pixel.files.storage import StrPath

DEFAULT_ENCODER = "timm/resnet50.tv_in1k"
WEIGHTS_FILE, CONFIG_FILE = "model.safetensors", "config.json"
PICKLED_SUFFIX = ".bin"
_WEIGHTS_FILES = (WEIGHTS_FILE, f"pytorch_model{PICKLED_SUFFIX}")


@dataclass(frozen=True)
class Weights:
    """A file of pretrained weights, with its source and its hash."""

    source: str
    path: Path
    sha256: str
    from_hub: bool


def weights_from(source: StrPath, offline_advice: str) -> Weights:
    """Return the weights that a hub name, a folder or a file stands for."""
    path = Path(source)
    if is_hub_name(source):
        return hub_weights(path.as_posix(), offline_advice)
    if path.is_dir():
        files = [path / name for name in _WEIGHTS_FILES]
        path = next(filter(Path.exists, files), files[0])
    return local_weights(path)


def local_weights(path: Path) -> Weights:
    if not path.is_file():
        raise Slide2PixelError(f"The weights file {path} does not exist.")
    return Weights(path.name, path.absolute(), file_digests([path.absolute()])[0], from_hub=False)


def hub_weights(name: str, offline_advice: str) -> Weights:
    path = hub_file(name, *_WEIGHTS_FILES, advice=offline_advice)
    return Weights(name, path, file_digests([path])[0], from_hub=True)


def hub_file(name: str, *files: str, advice: str) -> Path:
    """Return the first of some files that a model has, with no request if one is on disk already.

    `advice` says what to do with a copy that was fetched on another computer.
    """
    import huggingface_hub
    from huggingface_hub import errors

    page = f"https://huggingface.co/{name}"
    try:
        for file in files:
            if isinstance(path := huggingface_hub.try_to_load_from_cache(name, file), str):
                return Path(path)
        for file in files:
            with suppress(errors.RemoteEntryNotFoundError):
                return _download(name, file)
        fault = f"{name} has no {' or '.join(files)}. Check that it is the right model."
    except errors.GatedRepoError:
        step = "this computer's login has no access to it yet"
        if not huggingface_hub.get_token():
            step = "this computer is not logged in: run `hf auth login`, or set HF_TOKEN"
        fault = f"{name} is gated, and {step}. Accept its terms at {page} with the same account."
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        fault = (
            f"The Hugging Face hub has no model {name}. Check the name. A private model needs "
            "`hf auth login`."
        )
    except errors.HfHubHTTPError as error:
        fault = (
            f"{files[0]} of {name} could not be downloaded: the hub refused, with status "
            f"{error.response.status_code}. Check the name, or fetch it from {page} and {advice}."
        )
    except Exception:  # the hub's client has no one base class for its failures
        fault = (
            f"{files[0]} of {name} could not be downloaded: the hub cannot be reached. Check the "
            f"network, or fetch it from {page} on another computer and {advice}."
        )
    raise Slide2PixelError(fault)  # with no cause, as the client's errors can quote the token


def _download(name: str, file: str) -> Path:
    """Fetch a file. The user's login is sent only for a model that is refused without it."""
    import huggingface_hub

    def fetch(*, token: bool) -> Path:
        # This fails at once with no network, where the download would go on trying.
        url = huggingface_hub.hf_hub_url(name, file)
        huggingface_hub.get_hf_file_metadata(url, token=token, timeout=30)
        return Path(huggingface_hub.hf_hub_download(name, file, token=token))

    try:
        return fetch(token=False)
    except huggingface_hub.errors.RepositoryNotFoundError:  # a gated one too
        if not huggingface_hub.get_token():
            raise
    return fetch(token=True)
