"""The frozen networks that turn tiles into features. Nothing below this imports torch."""
