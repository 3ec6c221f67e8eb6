"""What only the book needs: its experiments, claims, figures and benchmark.

It builds on ``uctpt_core``. A chapter starts from :class:`uctpt_book.study.Study`.
"""
