"""The ``uctpt`` command line, which turns errors into messages.

``arguments`` declares the flags, ``flags`` reads their values, and ``commands`` does the work.
"""

import io
import sys
import warnings
from collections.abc import Sequence

from uctpt_core.cli.arguments import parser
from uctpt_core.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Exit with 2 for bad input, 1 for a failure, 130 on Ctrl-C."""
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name the terminal cannot show.
    resumes = options.command in ("run", "record", "data")
    advice = " What was stored is safe; the same command goes on from there." if resumes else ""
    try:
        # Only now, so that --help answers at once.
        if options.command in ("record", "bench"):
            import uctpt_book.commands as commands
        else:
            import uctpt_core.cli.commands as commands  # type: ignore[no-redef]

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            name = "import_" if options.command == "import" else options.command
            return getattr(commands, name)(options) or 0
    except InputError as error:
        _say(str(error))
        return 2
    except BrokenPipeError:
        return 1
    except (OSError, MemoryError, FloatingPointError) as error:
        _say(f"{str(error).rstrip('.')}.{advice}")
        return 1
    except KeyboardInterrupt:
        _say(f"interrupted.{advice}")
        return 130


def _say(message: str) -> None:
    print(f"uctpt: {message}", file=sys.stderr)
