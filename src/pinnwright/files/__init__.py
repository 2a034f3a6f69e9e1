"""What is written and read back: saved solutions, checkpoints and exports."""
