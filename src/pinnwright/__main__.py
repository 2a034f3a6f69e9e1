"""`python -m pinnwright`."""

import sys

from pinnwright.cli import main

sys.exit(main())
