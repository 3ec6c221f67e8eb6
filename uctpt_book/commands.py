"""The two commands of ``uctpt`` that belong to the book."""

import json
import sys
from argparse import Namespace

from uctpt_book.bench.suite import benchmark, describe
from uctpt_book.bench.workload import Workload
from uctpt_book.recording import Recorder
from uctpt_core.cli.flags import comma_list, options_of
from uctpt_core.errors import InputError


def record(given: Namespace) -> int:
    """Run or list the book's experiments. The status is 1 if some data was missing."""
    recorder = Recorder(
        profile=given.profile,
        out=given.out,
        data_root=given.data_root,
        checkpoints=given.checkpoints,
        limit=given.limit,
        device=given.device,
        precision=given.precision,
        cache=not given.no_cache,
    )
    left_out = [] if given.list else recorder.record(given.experiments)
    print(recorder.status(given.experiments).to_string(index=False))
    for reason in left_out:
        print(f"Left out. {reason}", file=sys.stderr)
    return int(bool(left_out))


def bench(given: Namespace) -> None:
    """Time each case in a process of its own."""
    if any(".py" in pair for pair in given.set):
        raise InputError("The benchmark takes built-in options only.")
    options = options_of(given, "uc-tpt")
    work = Workload(
        given.model, given.classes, given.images, given.device, given.precision, options
    )
    result = benchmark(work, comma_list(given.cases or ""))
    print(json.dumps(result, indent=1) if given.json else describe(result))
