import sys

from mixbt.adapters.cli import main

sys.exit(main())
