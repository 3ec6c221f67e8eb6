"""The step of ``uc_tpt.py``, for any method, made fast. It changes no result.

The speed comes from doing each piece of work once. Every image starts from the same prompt, so
some work serves all images; and methods see the same views, so some work serves all methods.
A *tower* is one of CLIP's two encoders, for images and for text.

The modules, from the loop down:

- ``adapt``: the loop, which tunes the prompt on one image and predicts.
- ``weighing``: each view's uncertainties and its gate.
- ``sensitivity``: how much the probabilities depend on the prompt, for one of those uncertainties.
- ``loss``: the total loss and its gradient, taken in terms that can be shared.
- ``point``: both towers at one prompt.
- ``prompted``: a model bound to a class list and a starting prompt.
- ``sharing``: what is kept between images and between methods, and when it may be.
- ``memory``: what a method that learns from earlier images carries on to the next.
- ``outcome``: the plain records that the others hand on.
- ``linearised``: a tower's derivatives, taken in chunks to bound the memory.
- ``tabulated``: the same derivatives from a stored Jacobian, for long runs.
- ``tangents``: cheaper forward-mode rules for a transformer's layers.
"""
