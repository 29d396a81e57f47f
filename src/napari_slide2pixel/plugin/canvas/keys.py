"""Borrowing napari's keys while our results are in front, and giving them back."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from napari import Viewer
from napari.utils.key_bindings import coerce_keybinding
from qtpy.QtWidgets import QDockWidget, QWidget
from superqt.utils import qdebounced


@dataclass(frozen=True)
class _Claim:
    key: str
    owner: weakref.ref[QWidget]
    action: weakref.WeakMethod[Callable[[], None]]
    applies: weakref.WeakMethod[Callable[[], bool]]

    @property
    def holds(self) -> bool:
        owner, applies = self.owner(), self.applies()
        return owner is not None and applies is not None and applies() and _is_dock_open(owner)


@dataclass(frozen=True)
class _Loan:
    ours: Callable[[Viewer], None]
    theirs: object
    """What the key was bound to before, or None."""


class Keys:
    """The keys that the tabs borrow from a viewer.

    A key is ours only while a claim on it holds. Then it gets its earlier binding back, unless
    someone has bound it anew in the meantime.
    """

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._claims: list[_Claim] = []
        self._loans: dict[str, _Loan] = {}
        self.update_soon = qdebounced(self.update, timeout=0)

    def claim(
        self, key: str, owner: QWidget, action: Callable[[], None], applies: Callable[[], bool]
    ) -> None:
        """Ask for a key, for whenever `owner`'s dock is open and `applies` says so.

        `action` and `applies` are bound methods, held weakly. Call `update` when the answer of
        `applies` may have changed.
        """
        reference = weakref.ref(owner)
        claim = _Claim(key, reference, weakref.WeakMethod(action), weakref.WeakMethod(applies))
        claims = self._claims
        claims.append(claim)
        owner.destroyed.connect(lambda: _drop(claims, claim))

    def update(self) -> None:
        """Borrow the keys whose claims hold, and give the others back."""
        wanted = {claim.key for claim in self._claims.copy() if claim.holds}
        for key in wanted - self._loans.keys():
            ours = partial(self._press, key)
            self._loans[key] = _Loan(ours, self._viewer.bind_key(key, ours, overwrite=True))
        for key in self._loans.keys() - wanted:
            loan = self._loans.pop(key)
            if self._viewer.keymap.get(coerce_keybinding(key)) is loan.ours:
                self._viewer.bind_key(key, loan.theirs, overwrite=True)

    def _press(self, key: str, viewer: Viewer) -> None:
        for claim in self._claims[::-1]:
            if claim.key == key and claim.holds and (action := claim.action()):
                action()
                return


def _drop(claims: list[_Claim], gone: _Claim) -> None:
    claims[:] = [claim for claim in claims if claim is not gone]


def _is_dock_open(widget: QWidget) -> bool:
    """Tell whether a widget's dock shows, even if another of its tabs is in front."""
    while not isinstance(widget, QDockWidget) and (parent := widget.parentWidget()) is not None:
        widget = parent
    return widget.isVisible()
