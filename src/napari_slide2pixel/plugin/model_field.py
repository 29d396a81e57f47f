"""The field for the model. All that a viewer has show the same one."""

from magicgui.widgets import FileEdit
from qtpy.QtCore import QObject

from napari_slide2pixel.plugin.controls import folder_field, typed_path
from napari_slide2pixel.plugin.session import Session


class ModelField(QObject):
    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.edit: FileEdit = folder_field("Model", "A trained model's folder.")
        self._follow()
        self.edit.changed.connect(self._tell, max_args=0)
        session.model_chosen.connect(self._follow)

    def _tell(self) -> None:
        self._session.choose_model(typed_path(self.edit))

    def _follow(self) -> None:
        if (folder := self._session.model_folder) != typed_path(self.edit):
            self.edit.line_edit.value = str(folder or "")
