import pytest
import timm
import torch
from napari.utils.notifications import notification_manager

from tests import making


@pytest.fixture
def zoo_user(user, slide_path, tmp_path):
    """The user, with a slide open and a zoo model of three classes chosen."""
    making.write_zoo_model(tmp_path, timm.create_model("resnet18", num_classes=3))
    user.open_slide(slide_path)
    user.choose(user.score.model.folder_button, tmp_path, user.score.model.job)
    return user


def test_no_class_is_chosen_for_the_user_among_three(zoo_user):
    box = zoo_user.score.model.class_box
    assert box.current_choice == "Choose…"
    zoo_user.press(zoo_user.score.score_button)
    assert not zoo_user.score.job.is_busy
    assert zoo_user.session.current.result is None
    box.value = "Stroma"
    assert (zoo_user.session.model_class, box.choices) == ("Stroma", ("Other", "Stroma", "Tumor"))


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="the card must be absent")
@pytest.mark.filterwarnings("always:SLIDE2PIXEL_DEVICE")
def test_a_card_that_gives_way_is_announced_in_the_window(zoo_user, monkeypatch):
    monkeypatch.setenv("SLIDE2PIXEL_DEVICE", "mps")
    zoo_user.score.model.class_box.value = "Tumor"
    with notification_manager:  # as in napari.run()
        zoo_user.press(zoo_user.score.score_button)
        zoo_user.wait(lambda: not zoo_user.score.job.is_busy)
    assert any("(CPU) is used" in note.message for note in notification_manager.records)
    assert zoo_user.session.current.result.card.lesion == "Tumor"
