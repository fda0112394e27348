import sys

from fluxres.cli.main import console

sys.exit(console())
