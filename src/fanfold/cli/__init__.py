"""The `fanfold` command."""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn


def main() -> NoReturn:
    gc.set_threshold(50_000)  # importing and compiling make many objects, and little garbage
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from fanfold.cli.app import invoke

        status = invoke(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    with suppress(OSError):
        sys.stdout.flush()
    # The command has spoken. A tool that was abandoned must not add to it, and Python's own last
    # flush must not complain of a reader that has left.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)
