"""The quantities and bounds of the two papers."""
