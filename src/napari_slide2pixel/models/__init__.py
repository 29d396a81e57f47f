"""Model cards, heads and model files, trained here or elsewhere."""
