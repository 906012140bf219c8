"""The `hipsentry` command, and `python -m hipsentry`. The process becomes the native tool."""

import os
import signal
import sys
from typing import NoReturn

from hipsentry import installed_folder


def main() -> NoReturn:
    # Python ignores these, and the checked program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    tool = str(installed_folder() / "bin/hipsentry")
    try:
        os.execv(tool, [tool, *sys.argv[1:]])
    except OSError as problem:
        print(f"hipsentry: cannot start {tool}: {problem.strerror}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
