"""Frozen image and text towers, and the prompts that enter them."""
