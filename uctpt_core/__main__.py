"""``python -m uctpt_core`` is the ``uctpt`` command."""

from uctpt_core.cli import main

raise SystemExit(main())
