"""Every request of `fluxres.messages`, by topic."""

import importlib
import pkgutil

from fluxres import messages
from fluxres.messages.jobs import Wait
from fluxres.wire.typed import Rpc

REQUESTS = {
    member.topic: member
    for file in pkgutil.iter_modules(messages.__path__)
    for member in vars(importlib.import_module(f"{messages.__name__}.{file.name}")).values()
    if isinstance(member, type) and issubclass(member, Rpc) and "topic" in vars(member)
} | {Wait.topic: Wait}  # Flux's wait has this topic too.
