"""The solution: its questions, saved form, exports and plots."""
