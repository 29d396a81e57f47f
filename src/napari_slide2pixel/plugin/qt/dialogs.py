"""Asking the user for files and folders."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from magicgui.types import FileDialogMode
from magicgui.widgets import FileEdit, LineEdit
from qtpy.QtWidgets import QFileDialog, QWidget


def folder_field(label: str, tooltip: str) -> FileEdit:
    field = FileEdit(label=label, mode=FileDialogMode.EXISTING_DIRECTORY, tooltip=tooltip)
    field.choose_btn.text = "Choose…"
    return field


def typed_path(field: FileEdit | LineEdit) -> Path | None:
    line = field.line_edit if isinstance(field, FileEdit) else field
    typed = line.value.strip().strip('"')
    return Path(typed).expanduser().absolute() if typed else None


def unused(path: Path) -> Path:
    """Return the path, or the first like it that does not exist."""
    numbered = (path.with_name(f"{path.stem}-{n}{path.suffix}") for n in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not each.exists())


def ask_for_folder(parent: QWidget, question: str, near: Path | None = None) -> Path | None:
    chosen = QFileDialog.getExistingDirectory(parent, question, str(near or ""))
    return Path(chosen) if chosen else None


def ask_for_file(
    parent: QWidget, what: str, suffixes: Sequence[str], near: Path | None
) -> Path | None:
    patterns = " ".join(f"*{case}" for suffix in suffixes for case in (suffix, suffix.upper()))
    start = str(near.parent) if near else ""
    chosen, _ = QFileDialog.getOpenFileName(
        parent, f"Open {what}", start, f"{what.capitalize()} ({patterns});;All files (*)"
    )
    return Path(chosen) if chosen else None
