"""The choice of a model. All such fields of a viewer show the same one."""

from contextlib import suppress
from pathlib import Path

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtWidgets import QWidget

from napari_slide2pixel.encoders.hub_names import is_hub_name
from napari_slide2pixel.errors import Slide2PixelError
from napari_slide2pixel.models.sources import PACK_SUFFIX, is_zoo_model, model_folder
from napari_slide2pixel.models.wsinfer import default_class, read_zoo_config
from napari_slide2pixel.plugin.qt.controls import button, form, offer, stack
from napari_slide2pixel.plugin.qt.dialogs import ask_for_file, ask_for_folder, typed_path
from napari_slide2pixel.plugin.qt.job_bar import JobBar
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.progress import Progress


class ModelField(QWidget):
    """A field for the session's model: a folder, a packed file or a hub name, and its class."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.edit = LineEdit(
            label="Model", tooltip="Its folder, a packed file, or a WSInfer model's hub name."
        )
        self.folder_button = button("Folder…", "Choose a model's folder.", self._ask_for_folder)
        self.file_button = button("File…", "Choose a packed model.", self._ask_for_file)
        self.class_box = ComboBox(label="Look for", tooltip="Which of this model's classes.")
        self.job = JobBar()
        self._forms = form(self.edit), form(self.class_box)
        source, classes = (each.native for each in self._forms)
        stack(self, (source, self.folder_button, self.file_button), classes, self.job)
        self._follow()
        self.edit.native.editingFinished.connect(self._take_typed)
        self.class_box.changed.connect(self._choose_class)
        listen(self._follow, session.model_chosen)

    def _take_typed(self) -> None:
        typed = self.edit.value.strip()
        if self.edit.native.isModified():
            self.edit.native.setModified(False)
            self._choose(Path(typed) if is_hub_name(typed) else typed_path(self.edit))

    def _choose(self, source: Path | None) -> None:
        self.job.discard()
        if source is None or source.is_dir():
            self._session.choose_model(source)
            return

        def work(progress: Progress) -> Path:
            progress("Fetching the model", 0, 0)
            return model_folder(source)

        self._session.choose_model(None)
        self.edit.value = str(source)
        self.job.start(work, self._session.choose_model)

    def _choose_class(self, name: str) -> None:
        self._session.choose_model(self._session.model_folder, name or None)

    def _follow(self) -> None:
        folder, classes = self._session.model_folder, []
        self.edit.value = str(folder or "")
        if folder and is_zoo_model(folder):
            with suppress(Slide2PixelError):  # scoring will say what is wrong
                classes = read_zoo_config(folder).class_names
        chosen = self._session.model_class or (default_class(classes) if classes else None)
        choices = [(name, name) for name in classes]
        if chosen not in classes:
            choices, chosen = [("Choose…", ""), *choices], ""
        offer(self.class_box, choices, chosen)
        self._forms[1].native.setVisible(bool(classes))

    def _ask_for_folder(self) -> None:
        if folder := ask_for_folder(self, "Choose a model's folder", self._session.model_folder):
            self._choose(folder)

    def _ask_for_file(self) -> None:
        if pack := ask_for_file(self, "packed model", [PACK_SUFFIX], None):
            self._choose(pack)
