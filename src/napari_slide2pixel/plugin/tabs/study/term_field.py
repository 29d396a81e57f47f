"""A field for a term, which offers those that have been used."""

from collections.abc import Sequence

from qtpy.QtWidgets import QComboBox, QLineEdit

from napari_slide2pixel.files.text import comparable


class TermField(QComboBox):
    """An editable list. Typing completes a known term, so that one finding keeps one spelling."""

    def __init__(self, placeholder: str, tooltip: str) -> None:
        super().__init__()
        self.setLineEdit(line := QLineEdit())
        self.line = line
        line.setPlaceholderText(placeholder)
        self.setToolTip(tooltip)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._terms: Sequence[str] = ()

    @property
    def term(self) -> str:
        typed = " ".join(self.currentText().split())
        return next((each for each in self._terms if comparable(each) == comparable(typed)), typed)

    def offer(self, terms: Sequence[str]) -> None:
        if terms != self._terms:
            self._terms, typed = terms, self.currentText()
            self.clear()
            self.addItems(terms)
            self.setEditText(typed)

    def start_typing(self) -> None:
        self.setFocus()
        self.line.selectAll()
