import sys

from flowstone.cli import main

sys.exit(main())
