"""Readers of the files in which parts are drawn. The formats are left to the libraries of the `cad` extra."""
