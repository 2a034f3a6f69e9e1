"""The least-squares cells that format 2 saved. They are only evaluated."""
