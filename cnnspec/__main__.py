import sys

from cnnspec.cli.main import run_process

sys.exit(run_process())
