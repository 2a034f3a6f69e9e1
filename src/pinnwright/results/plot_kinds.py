"""The names of the pictures. They stand apart so that the command can list them without importing the numerics."""

KINDS = (
    "solution",
    "slices",
    "snapshots",
    "deformed",
    "error",
    "residual",
    "cells",
    "history",
    "readings",
    "functions",
)
