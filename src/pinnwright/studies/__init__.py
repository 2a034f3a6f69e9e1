"""What takes several solves: unknown constants and sensitivities."""
