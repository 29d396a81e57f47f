"""Other encoders, WSInfer's format in and out, wrapped classifiers, and packed models."""

import json
import shutil
import subprocess
import sys
import zipfile

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from captum.attr import LayerGradientXActivation
from PIL import Image
from scipy.stats import rankdata
from torch import nn
from torchvision import transforms

import napari_slide2pixel as s2p
from napari_slide2pixel.encoders.pretrained import pretrained_encoder
from napari_slide2pixel.encoders.weights import hub_weights
from tests import making
from tests.making import TILE


class OwnNetwork(nn.Module):
    """It shares a ReLU, flattens with view(), and lists a batch norm out of turn."""

    def __init__(self):
        super().__init__()
        self.first, self.late_norm = nn.Conv2d(3, 8, 5, 4), nn.BatchNorm2d(8)
        self.second, self.relu = nn.Conv2d(8, 8, 3, 4), nn.ReLU()
        self.out = nn.Linear(8 * 8 * 8, 1)

    def forward(self, x):
        x = self.relu(self.late_norm(self.second(self.relu(self.first(x)))))
        return self.out(x.view(len(x), -1))


def seeded(architecture, classes):
    """Untrained, but with statistics that matter: these tests compare sums, and show no score."""
    torch.manual_seed(0)
    network = (
        OwnNetwork()
        if architecture == "own"
        else timm.create_model(architecture, num_classes=classes)
    )
    with torch.no_grad():
        for name, weights in network.named_parameters():
            if weights.ndim == 1:
                weights.uniform_(*(-0.2, 0.2) if name.endswith("bias") else (0.5, 1))
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = None
        network(torch.randn(4, 3, TILE, TILE))
    return network.eval()


def as_wsinfer_would(config, pixels):
    steps = [getattr(transforms, s["name"])(**s.get("arguments", {})) for s in config["transform"]]
    return transforms.Compose(steps)(Image.fromarray(pixels))[None]


@pytest.mark.parametrize(
    ("architecture", "classes"),
    [("resnet18", 3), ("efficientnet_b0", 2), ("convnext_atto", 2), ("own", 1)],
)
def test_other_architectures_give_captums_maps(slide, architecture, classes):
    network = seeded(architecture, classes)
    model = s2p.wrap_model(
        network, mpp=0.5, tile_size=TILE, class_index=0, mean=(0.5,) * 3, deviation=(0.25,) * 3
    )
    names = model.encoder.anatomy.contextual
    assert architecture == "own" or 8 <= len(names) <= 12

    def logit(batch):
        outputs = network(batch)
        return outputs[:, 0] - (outputs[:, 1:].logsumexp(1) if classes > 1 else 0)

    batch = (
        transforms.ToTensor()(slide.read(3 * TILE, TILE, TILE, TILE).copy())[None] - 0.5
    ) / 0.25
    products = LayerGradientXActivation(logit, [network.get_submodule(n) for n in names]).attribute(
        batch
    )
    explanation = s2p.explain_tile(slide, model, 3 * TILE, TILE)
    assert explanation.score == pytest.approx(logit(batch).sigmoid().item(), abs=1e-4)
    for kind, maps in {
        "abs": [p.abs().mean(1) for p in products],
        "var": [p.var(1, False) for p in products],
    }.items():
        total = sum(
            nn.functional.interpolate(m[None].detach(), TILE, mode="bilinear") for m in maps
        )
        expected = (rankdata(total.numpy(), "min") - 1).reshape(TILE, TILE) / TILE**2
        assert np.abs(explanation.ranks(kind) - expected).max() < 0.02


def test_a_model_trains_on_another_encoder_with_its_own_scale(manifest, slide, tmp_path):
    hub = "timm/resnet18.a1_in1k"
    shutil.copy(hub_weights(hub, "").path, tmp_path)
    scale = {"mean": [0.7, 0.5, 0.7], "std": [0.2, 0.2, 0.2]}
    (tmp_path / "config.json").write_text(
        json.dumps({"architecture": "resnet18", "pretrained_cfg": scale})
    )
    s2p.train_model(
        manifest, tmp_path / "m", encoder=tmp_path, layers=["layer3"], head="linear", tile_size=TILE
    )
    model = s2p.load_model(tmp_path / "m")
    network = timm.create_model("resnet18").eval()
    timm.models.load_checkpoint(network, str(tmp_path / "model.safetensors"))
    tile = transforms.Normalize(**scale)(transforms.ToTensor()(slide.read(0, 0, TILE, TILE).copy()))
    logits = model.head(network.forward_head(network.forward_features(tile[None]), pre_logits=True))
    scores = s2p.score_slide(slide, model)
    assert scores.logits[0] == pytest.approx(logits.diff().item(), abs=1e-3)
    assert scores.top(1) == [(3 * TILE, TILE, TILE)]
    assert model.encoder.anatomy.contextual == ["layer3"]


@pytest.mark.parametrize(
    ("config", "layers", "message"),
    [
        ({"architecture": "swin_tiny_patch4_window7_224"}, [], "vision transformer has none"),
        ({"architecture": "vit_small_patch14_dinov2"}, [], "multiple of its patches of 14 px"),
        (
            {"architecture": "vit_tiny_patch16_224", "model_args": {"pretrained": 1}},
            [],
            "pretrained",
        ),
        ({"model_type": "vit"}, [], "not in timm's format"),
        ({"architecture": "hf-hub:a/b"}, [], "no architecture named"),
        ({"architecture": "resnet18"}, ["layer9"], "'layer9' is not a layer"),
    ],
)
def test_an_encoder_that_does_not_fit_is_refused(tmp_path, config, layers, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(s2p.Slide2PixelError, match=message):
        pretrained_encoder(tmp_path, TILE, layers)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (torch.sigmoid, "probabilities"),
        (lambda logits: logits.softmax(1)[:, 0], "probabilities"),
        (torch.detach, "No gradient"),
        (lambda logits: logits + torch.rand(1), "other outputs each time"),
    ],
)
def test_a_classifier_whose_outputs_would_mislead_is_refused(ending, message):
    network = OwnNetwork()
    network.register_forward_hook(lambda layer, inputs, output: ending(output))
    with pytest.raises(s2p.Slide2PixelError, match=message):
        s2p.wrap_model(network, mpp=0.5, tile_size=TILE)


@pytest.fixture
def zoo(tmp_path):
    network, config = seeded("resnet18", 3), making.ZOO_CONFIG
    making.write_zoo_model(tmp_path, network)
    return tmp_path, network, config


def test_a_zoo_model_scores_as_its_transform_says(zoo, slide):
    folder, network, config = zoo
    expected = network(as_wsinfer_would(config, slide.read(175, 0, 175, 175))).softmax(1)[0]
    for name, index in (("Tumor", 2), ("STROMA", 1)):
        model = s2p.load_model(folder, class_name=name)
        (row,) = s2p.score_slide(slide, model).tiles.query("x == 175 and y == 0").itertuples()
        assert (row.size, row.score) == pytest.approx((175, expected[index].item()), abs=1e-4)
    explanation = s2p.explain_tile(slide, model, 175, 0)
    assert (explanation.score, len(explanation.ranks())) == pytest.approx((row.score, 99), abs=1e-4)


def test_a_zoo_model_is_found_by_its_hub_name_but_a_mistyped_path_is_not_sent(zoo, monkeypatch):
    folder, asked = zoo[0], []
    monkeypatch.setattr(
        huggingface_hub,
        "try_to_load_from_cache",
        lambda name, file: asked.append(name) or str(folder / file),
    )
    monkeypatch.chdir(folder.parent)
    assert s2p.load_model("owner/zoo-model", class_name="tumor").card.lesion == "Tumor"
    with pytest.raises(s2p.Slide2PixelError, match="does not exist"):
        s2p.load_model(f"{folder.name}/secret-compound")
    assert set(asked) == {"owner/zoo-model"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": "preactresnet34"}, "no architecture named 'preactresnet34'"),
        ({"architecture": "resnet34"}, "does not hold a resnet34"),
        ({"num_classes": 2}, "each of its classes once"),
        ({"transform": [{"name": "Resize", "arguments": {"size": 99}}]}, "cannot be followed"),
        ({"spec_version": "2.0"}, "spec_version"),
    ],
)
def test_a_zoo_model_that_cannot_be_followed_is_refused(zoo, change, message):
    (zoo[0] / "config.json").write_text(json.dumps(zoo[2] | change))
    with pytest.raises(s2p.Slide2PixelError, match=message):
        s2p.load_model(zoo[0], class_name="Tumor")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_export_for_wsinfer_gives_our_score(run, model, slide, tmp_path):
    assert run("export", model.folder, "-o", tmp_path / "out")[0] == 0
    config = json.loads((tmp_path / "out" / "config.json").read_text())
    scripted = torch.jit.load(tmp_path / "out" / "torchscript_model.pt")
    tiles = torch.cat([as_wsinfer_would(config, slide.read(x, 0, TILE, TILE)) for x in (0, TILE)])
    assert scripted(tiles).diff().ravel().tolist() == pytest.approx(
        s2p.score_slide(slide, model).logits[:2], abs=1e-3
    )


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_cell_model_scores_tiles_for_wsinfer_in_batches_of_any_size(cell_model, slide, tmp_path):
    s2p.export_wsinfer(cell_model, tmp_path / "out")
    config = json.loads((tmp_path / "out" / "config.json").read_text())
    pixels = [slide.read(column * TILE, TILE, TILE, TILE) for column in (3, 0, 1)]
    tiles = torch.cat([as_wsinfer_would(config, own) for own in pixels])
    torch.save(tiles, tmp_path / "tiles.pt")
    elsewhere = (
        "import torch; model = torch.jit.load('out/torchscript_model.pt'); "
        "print([model(torch.load('tiles.pt')[:n]).tolist() for n in (1, 2, 3)])"
    )
    printed = subprocess.check_output([sys.executable, "-c", elsewhere], cwd=tmp_path)
    expected = cell_model.head(cell_model.encoder.network(tiles)).numpy()
    for count, logits in enumerate(json.loads(printed), 1):
        assert np.array(logits) == pytest.approx(expected[:count], abs=1e-3)
    assert (expected[:, 1] > 0).tolist() == [True, False, False]


@pytest.mark.parametrize("kind", ["model", "cell_model"])
def test_a_packed_model_needs_no_network(run, kind, request, slide, tmp_path, monkeypatch):
    model, pack = request.getfixturevalue(kind), tmp_path / "necrosis.s2p"
    assert run("export", model.folder, "-o", pack)[0] == 0
    with zipfile.ZipFile(pack, "a") as archive:
        archive.writestr("../../outside.txt", "")
    monkeypatch.setattr("napari_slide2pixel.models.model.hub_weights", None)
    unpacked = s2p.load_model(pack)
    scores, expected = s2p.score_slide(slide, unpacked), s2p.score_slide(slide, model)
    assert scores.tiles.equals(expected.tiles)
    assert scores.figures == expected.figures
    tile = torch.ones(1, 3, TILE, TILE)  # the scores may have come from the cache
    assert torch.equal(unpacked.encoder.network(tile), model.encoder.network(tile))
    assert not list(unpacked.folder.parents[2].rglob("outside.txt"))
    pack.write_bytes(pack.read_bytes()[:5000])
    with pytest.raises(s2p.Slide2PixelError, match="is damaged"):
        s2p.load_model(pack)
