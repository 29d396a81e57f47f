"""Slides and their layers in napari's viewer: placement, overlays, shapes and navigation."""
