import pytest

import napari_slide2pixel as s2p
from napari_slide2pixel.plugin.qt.job_bar import JobBar


@pytest.mark.parametrize(
    ("setting", "ending"), [("mpp", '"µm per pixel" in Score.'), ("overwrite", "It failed.")]
)
def test_a_fault_gets_the_windows_remedy_if_it_has_one(qtbot, setting, ending):
    def work(progress):
        raise s2p.Slide2PixelError("It failed.", setting)

    qtbot.addWidget(bar := JobBar())
    bar.start(work, print)
    qtbot.waitUntil(lambda: not bar.is_busy)
    assert bar.message.text().startswith("It failed.")
    assert bar.message.text().endswith(ending)
