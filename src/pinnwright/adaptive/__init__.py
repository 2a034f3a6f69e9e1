"""The default method, which chooses between one network and the cells."""
