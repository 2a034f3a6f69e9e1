"""Problems in time on cells, by the method of lines and Radau IIA collocation."""
