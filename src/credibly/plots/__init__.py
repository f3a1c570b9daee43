"""Figures: arrays in, Axes out. Importing a module here loads Matplotlib."""
