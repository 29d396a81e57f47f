"""From tiles to features to scores."""
