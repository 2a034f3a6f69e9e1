"""QR and Levenberg-Marquardt, on cores, devices and processes. Nothing here knows an equation."""
