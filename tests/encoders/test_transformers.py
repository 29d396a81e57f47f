import os
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from captum.attr import LayerAttribution, LayerGradientXActivation
from scipy.stats import rankdata
from torchvision.transforms.functional import normalize, to_tensor

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.pathology import MODELS
from napari_slide2pixel.encoders.pretrained import pretrained_encoder
from napari_slide2pixel.encoders.transformers import empty_transformer
from napari_slide2pixel.encoders.weights import hub_weights
from tests import making

DINO, SIDE = "timm/vit_small_patch14_dinov2.lvd142m", 126
MILLIONS = {  # of weights, by each maker's paper or model card
    "UNI": 303,
    "UNI2-h": 681,
    "Virchow2": 632,
    "H-optimus-0": 1135,
    "H0-mini": 86,
    "Lunit-S16": 22,
    "Lunit-S8": 22,
    "Kaiko-S16": 22,
    "Kaiko-S8": 22,
    "Kaiko-B16": 86,
    "Kaiko-B8": 86,
    "Kaiko-L14": 304,
}


def write_zeros(folder, state):
    """Write a file of a network's shapes that takes no room."""
    folder.mkdir(exist_ok=True)
    zeros = {key: torch.zeros(()).expand(each.shape) for key, each in state.items()}
    torch.save(zeros, folder / "pytorch_model.bin")
    return folder


@pytest.mark.parametrize("name", MODELS)
def test_a_foundation_model_builds_and_loads_only_a_file_of_its_own_shape(name, tmp_path):
    state = empty_transformer(MODELS[name].architecture, MODELS[name].arguments).state_dict()
    assert sum(each.numel() for each in state.values()) / 1e6 == pytest.approx(
        MILLIONS[name], abs=1
    )
    encoder = pretrained_encoder(write_zeros(tmp_path / name.lower(), state), cells=True)
    assert (encoder.side, encoder.card.licence) == (224, MODELS[name].licence)
    cells = encoder.network.to("meta")(torch.zeros(1, 3, 224, 224, device="meta"))
    assert cells.shape == (1, encoder.features * (224 // encoder.card.cell_pixels) ** 2)
    del state["blocks.1.attn.qkv.bias"]
    with pytest.raises(s2p.Slide2PixelError, match=r"blocks\.1\.attn\.qkv\.bias"):
        _ = pretrained_encoder(write_zeros(tmp_path / name.lower(), state), cells=True).network


class _Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_code_in_a_pickled_file_is_run(tmp_path):
    (folder := tmp_path / "lunit").mkdir()
    torch.save({"cls_token": _Runs(tmp_path / "ran")}, folder / "pytorch_model.bin")
    with pytest.raises(s2p.Slide2PixelError, match="more than weights"):
        _ = pretrained_encoder(folder).network
    assert not (tmp_path / "ran").exists()


def test_class_and_register_tokens_are_no_cells(tmp_path):
    arguments = {"img_size": 128, "depth": 3, "reg_tokens": 4}
    network = timm.create_model("vit_tiny_patch16_224", num_classes=0, **arguments).eval()
    torch.save(network.state_dict(), tmp_path / "pytorch_model.bin")
    config = {"architecture": "vit_tiny_patch16_224", "model_args": arguments}
    (tmp_path / "config.json").write_text(str(config).replace("'", '"'))
    encoder, batch = pretrained_encoder(tmp_path, cells=True), torch.randn(1, 3, 128, 128)
    (expected,) = network.forward_intermediates(batch, [1], norm=True, intermediates_only=True)
    assert torch.allclose(encoder.network(batch), expected.flatten(1), atol=1e-5)


@pytest.fixture(scope="module")
def dino(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dino")
    options = {"encoder": DINO, "tile_size": SIDE, "train_mpp": 0.6, "hold_out": ["S2", "S3"]}
    s2p.train_model(manifest, folder / "model", **options)
    s2p.pack_model(s2p.load_model(folder / "model"), folder / "model.s2p")
    return s2p.load_model(folder / "model.s2p")


def test_a_model_on_patch_tokens_outlines_the_lesion(dino, slide):
    assert (dino.card.mpp, dino.card.pooling.cells, dino.card.first_look) == (0.6, 9, None)
    outline = s2p.score_slide(slide, dino).foci.found[0].outline
    assert 2 * (outline & making.FOCUS).area / (outline.area + making.FOCUS.area) > 0.6


def test_ranks_on_blocks_agree_with_captum(dino, tmp_path):
    pixels = making.unseen_pixels()[128 : 128 + SIDE, 384 : 384 + SIDE].copy()
    slide = s2p.open_slide(making.write_slide(tmp_path / "one.tif", pixels, mpp=0.6))
    network = timm.create_model(DINO.partition("/")[2], pretrained=True, img_size=SIDE).eval()

    def logit(batch):
        (cells,) = network.forward_intermediates(batch, [7], norm=True, intermediates_only=True)
        return dino.head(cells.flatten(1)).diff(dim=1)[:, 0]

    image = normalize(to_tensor(pixels), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    products = LayerGradientXActivation(logit, list(network.blocks[:8])).attribute(image[None])
    patches = torch.cat(products).detach()[:, 1:].reshape(8, 9, 9, -1)
    explanation = s2p.explain_tile(slide, dino, 0, 0)
    for kind, maps in {
        "abs": patches.abs().mean(-1),
        "mean": patches.mean(-1),
        "var": patches.var(-1, correction=0),
    }.items():
        total = LayerAttribution.interpolate(maps[None], (SIDE, SIDE), "bilinear").sum(1)
        expected = (rankdata(total, "min").reshape(SIDE, SIDE) - 1) / SIDE**2
        assert np.abs(explanation.ranks(kind) - expected).max() < 0.02, kind


TOKEN = "hf_" + "secret" * 5


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on this computer, with an open and a gated model. It lists the logins that it gets."""
    logins = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            logins.append(login := self.headers["Authorization"])
            status, fault = 200, ""
            if not self.path.startswith(("/lab/open/", "/lab/gated/")):
                status, fault = 404, "RepoNotFound"
            elif "gated" in self.path and login != f"Bearer {TOKEN}":
                status, fault = 401, "GatedRepo"
            elif not self.path.endswith(".bin"):
                status, fault = 404, "EntryNotFound"
            self.send_response(status)
            headers = {"X-Error-Code": fault, "X-Repo-Commit": "a" * 40, "ETag": "b" * 64}
            for name, value in (headers | {"Content-Length": "4"}).items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"data")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield logins, server
        server.shutdown()


def test_the_login_goes_only_to_a_gated_model_and_is_not_kept(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert hub_weights("lab/open", "").path.name == "pytorch_model.bin"
    assert set(hub[0]) == {None}
    assert hub_weights("lab/gated", "").path.read_bytes() == b"data"
    assert not any(TOKEN.encode() in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


@pytest.mark.parametrize(
    ("name", "token", "message"),
    [
        ("lab/gated", "", "is gated, and this computer is not logged in"),
        ("lab/gated", TOKEN + "x", "login has no access to it"),
        ("lab/mistyped", TOKEN, "has no model lab/mistyped"),
        ("lab/offline", TOKEN, "cannot be reached"),
    ],
)
def test_gated_missing_and_offline_are_told_apart(hub, monkeypatch, name, token, message):
    monkeypatch.setenv("HF_TOKEN", token)
    if "offline" in name:
        hub[1].shutdown()
        hub[1].server_close()
    with pytest.raises(s2p.Slide2PixelError, match=message) as raised:
        hub_weights(name, "use its folder")
    assert TOKEN not in "".join(traceback.format_exception(raised.value))
