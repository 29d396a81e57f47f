"""Colours that the viewer and the figures share. They differ in lightness as well as in hue."""

SCORE_COLOURMAP = "viridis"
BLUE, ORANGE = "#0072b2", "#e66100"
MAP_STYLES = ((BLUE, "o"), ("#999999", "s"), ("#cc79a7", "^"), (ORANGE, "D"), ("#000000", "*"))
MASK_COLOUR = "#ffe600"
ANNOTATION_COLOUR = "#00e5ff"
DRAWN_COLOUR = "#000000"
"""An annotation beside a model's green outline, from which cyan is hard to tell."""
OVERLAP_COLOURS = ("#d55e00", ANNOTATION_COLOUR, MASK_COLOUR)
"""The mask alone, what it is compared with alone, and both."""
TISSUE_COLOUR, INK_COLOUR, UNEXAMINED_COLOUR = "#0072b2", "#ff6d00", "#909090"
CLASS_COLOURS = (ANNOTATION_COLOUR, "#00c853", "#2962ff", "#ff6d00", "#000000", "#ffffff")


def as_hex(colour: tuple[int, int, int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
