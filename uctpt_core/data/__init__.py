"""Datasets, image files and the views made from them."""
