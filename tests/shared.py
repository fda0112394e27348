"""Real inputs that live beside the checkout. Tests that need them skip where they are absent."""

import json
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT.parent / "shared" / "corpus"
TRACES = ROOT.parent / "shared" / "traces"
TRANSCRIPTS = ROOT.parent / "shared" / "flux-compat" / "transcripts"

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")
needs_traces = pytest.mark.skipif(not TRACES.is_dir(), reason="../shared/traces is absent")
needs_transcripts = pytest.mark.skipif(
    not TRANSCRIPTS.is_dir(), reason="../shared/flux-compat is absent"
)
needs_flux = pytest.mark.skipif(not shutil.which("flux"), reason="flux is not on PATH")


def corpus(folder):
    """A pytest parameter (path, expected) for each file of one kind."""
    if not CORPUS.is_dir():
        return [pytest.param(None, None, marks=needs_corpus)]
    expected = json.loads((CORPUS / "expected.json").read_text())
    return [
        pytest.param(CORPUS / name, facts, id=name)
        for name, facts in expected.items()
        if name.startswith(f"{folder}/")
    ]
