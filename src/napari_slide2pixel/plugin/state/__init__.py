"""What is open and chosen, as plain objects with signals. It imports neither Qt nor napari."""
