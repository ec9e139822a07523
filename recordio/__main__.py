"""`python -m recordio` is the `recordio` command."""

import sys

from recordio.cli._main import main

if __name__ == "__main__":
    sys.exit(main())
