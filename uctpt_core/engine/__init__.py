"""The step of ``uc_tpt.py``, for any method, made fast. It changes no result.

The speed comes from doing each piece of work once. There are two places to keep it:

- **Between images** (``towers.shared``). Every image starts from the same prompt. So the text
  features there, their graph, and the gradient of any regulariser that ignores the image are
  computed once for a class list.
- **Between methods** (``sample.shared``). Methods see the same views of an image. So its
  logits at the start, the gradient of a common objective, and a whole step that two methods
  have in common are computed once for that image.

``sharing.py`` decides what may be kept. ``linearised.py`` bounds the memory, by taking the
classes in chunks. ``adapt.py`` is the loop.
"""
