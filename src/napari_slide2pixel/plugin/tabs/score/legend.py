"""The legend of what scoring draws on a slide."""

import matplotlib
import numpy as np
from qtpy.QtWidgets import QCheckBox, QWidget

from napari_slide2pixel.plugin.qt.controls import Text, stack
from napari_slide2pixel.plugin.qt.listening import listen
from napari_slide2pixel.plugin.state.session import Session
from napari_slide2pixel.plugin.tabs.shared.colour_ramp import ColourRamp
from napari_slide2pixel.reports.colours import SCORE_COLOURMAP
from napari_slide2pixel.results.calls import CUT_OFF
from napari_slide2pixel.results.lesions import colour_name


class ScoreLegend(QWidget):
    """What the lines and the colours mean, and the box that asks for a cell model's colours."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.text = session, Text()
        self.colour_box = QCheckBox("Colour the suspected tiles")
        self.colour_box.setToolTip("Shows the layer of tile scores.")
        colours = matplotlib.colormaps[SCORE_COLOURMAP](np.linspace(CUT_OFF, 1, 9))
        self._ramp = ColourRamp(f"Tile score  {CUT_OFF}", colours.tolist(), "1")
        stack(self, self.colour_box, self._ramp, self.text)
        self.colour_box.toggled.connect(session.set_colours_tiles)
        listen(
            self._refresh,
            session.current_changed,
            session.result_changed,
            session.colours_tiles_changed,
        )
        self._refresh()

    def _refresh(self) -> None:
        session = self._session
        self.setVisible(bool(session.result or (session.current and session.current.is_scoring)))
        has_outlines = bool(session.result and session.result.has_cells)
        self.colour_box.setVisible(has_outlines)
        self.colour_box.setChecked(session.colours_tiles)
        self._ramp.setVisible(session.colours_tiles or not has_outlines)
        colour = colour_name(session.result.card.chosen if session.result else 0)
        lines = f"{colour} lines enclose the foci. " if has_outlines else ""
        self.text.say(f"{lines}Tiles that score below {CUT_OFF} are never coloured.")
