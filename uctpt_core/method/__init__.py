"""The equations and the adaptation loop. Tensors only: no files, datasets or plots."""
