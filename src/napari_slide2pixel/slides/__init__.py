"""Whole-slide images, one file per backend."""
