"""Doses, trend tests, incidence, and figures from counts."""
