"""Pathologists' outlines, one file per format."""
