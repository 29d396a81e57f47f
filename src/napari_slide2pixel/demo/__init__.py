"""The synthetic liver study."""
