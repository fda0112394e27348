import sys

from fluxres.cli.main import main

sys.exit(main())
