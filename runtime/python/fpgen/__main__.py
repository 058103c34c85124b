"""Runs the fpgen command, whose executable is installed inside the package."""

import os
import signal
import sys

from fpgen import _native


def main() -> None:
    # Python ignores these two signals, and the command would inherit that setting.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    command = os.path.join(os.path.dirname(_native.__file__), "bin", "fpgen")
    os.environ["FPGEN_PYTHON"] = sys.executable  # for the verbs that run a model
    os.execv(command, ["fpgen", *sys.argv[1:]])


if __name__ == "__main__":
    main()
