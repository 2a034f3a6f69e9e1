"""The papers' networks: their points, their units, the least-squares fit and its bounds, and training."""
