"""Scores, and the folder that stores them."""
