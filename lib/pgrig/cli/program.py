"""The `pgrig` console script."""

import gc
import sys


def main() -> None:
    sys.dont_write_bytecode = False
    gc.disable()  # importing makes no garbage
    try:
        from pgrig.cli.parser import run

        gc.freeze()
        gc.set_threshold(50_000)  # a command imports more, and that is no garbage either
        gc.enable()
        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # spares the collection at exit
