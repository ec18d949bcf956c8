import sys

from standcount.cli import main

sys.exit(main())
