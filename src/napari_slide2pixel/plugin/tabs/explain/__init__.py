"""The Explain tab: the pixels behind a tile's score."""
