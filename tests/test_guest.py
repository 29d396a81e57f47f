"""We live in napari's process, and leave it as we found it."""

import os
import subprocess
import sys

WHOLE_PATH = """
import gc, sys, napari, napari_slide2pixel as s2p
napari.Viewer().screenshot(flash=False)
slide, model = s2p.open_slide(sys.argv[1]), s2p.load_model(sys.argv[2])
(tile,) = s2p.score_slide(slide, model).top(1)
s2p.explain_tile(slide, model, tile.x, tile.y)
print(tile.x, gc.isenabled())
"""


def printed(script, *arguments, **variables):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | variables).split()


def test_a_first_run_works_after_the_viewer_has_drawn(slide_path, model_folder, empty_cache):
    assert printed(WHOLE_PATH, slide_path, model_folder) == ["384", "True"]


def test_with_no_viewer_triton_is_left_alone():
    script = (
        "import sys; from napari_slide2pixel.encoders.backbones import keep_triton_out\n"
        "keep_triton_out(); print(sys.modules.get('triton', 'absent'))"
    )
    assert printed(script) != ["None"]


def test_telemetry_is_off_unless_the_user_has_switched_it_on(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = (
        "import os, napari_slide2pixel\n"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], os.environ['HF_HUB_DISABLE_TELEMETRY'])"
    )
    assert printed(script, HF_HUB_DISABLE_TELEMETRY="0") == ["1", "0"]


def test_the_cache_option_leaves_the_environment_alone(run, slide_path, model_folder, tmp_path):
    before = dict(os.environ)
    (tmp_path / "graphs").symlink_to(f"{before['SLIDE2PIXEL_CACHE']}/graphs")
    options = ("--model", model_folder, "-o", tmp_path / "out", "--leading", 0, "--cache", tmp_path)
    assert run("score", slide_path, *options)[0] == 0
    assert (tmp_path / "features").is_dir()
    assert os.environ["SLIDE2PIXEL_CACHE"] == before["SLIDE2PIXEL_CACHE"]
