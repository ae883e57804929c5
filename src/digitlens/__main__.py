"""`python -m digitlens` is the `digitlens` command."""

import sys

from digitlens.cli import main

if __name__ == "__main__":
    sys.exit(main())
