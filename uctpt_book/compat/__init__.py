"""What exists only for programs written against earlier releases.

``uctpt_core.compat`` leads their imports here. The book itself uses none of it.
"""
