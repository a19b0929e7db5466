"""The entry point of the `downsift` command."""

import atexit
import gc

from downsift.cli import main


def run() -> None:
    # Cyclic garbage collection of the libraries' objects, during import and again at exit, would
    # take longer than resampling a small file.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    main()


if __name__ == "__main__":
    run()
