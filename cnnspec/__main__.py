import sys

from cnnspec.cli.main import main

sys.exit(main())
