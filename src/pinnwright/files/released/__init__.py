"""The functions that earlier versions saved, and that are now only evaluated."""
