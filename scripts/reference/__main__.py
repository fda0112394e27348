"""`make docs`: writes the generated pages of docs/reference."""

from pathlib import Path

from scripts.reference import commands, config, rpcs

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
NOTE = "<!-- Made by `make docs`. Change the source, and not this page. -->\n\n"

for name, page in ("commands", commands), ("config", config), ("rpcs", rpcs):
    (FOLDER / f"{name}.md").write_text(NOTE + page.markdown())
