"""Writing results and models in formats that other programs read."""
