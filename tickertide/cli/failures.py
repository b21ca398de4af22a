"""How a command's failure is shown."""

import os
import sys
import traceback

from tickertide.cli.printable import printable
from tickertide.errors import TickertideError


def report(error: BaseException) -> int:
    """Print what the user can mend as one line and a fault of ours in full. Returns the exit status."""
    if isinstance(error, KeyboardInterrupt):
        return 130
    if not isinstance(error, TickertideError | OSError):
        traceback.print_exception(error)
        return 1
    named = (
        isinstance(error, OSError) and error.filename and f"{os.fsdecode(error.filename)}: {error.strerror}"
    )
    print(f"tickertide: {printable(named or str(error))}", file=sys.stderr)
    return 1
