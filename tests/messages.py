"""Every request of `fluxres.messages`, by topic."""

import importlib
import pkgutil

from fluxres import messages
from fluxres.wire.typed import Rpc

REQUESTS = {
    member.topic: member
    for file in pkgutil.iter_modules(messages.__path__)
    for member in vars(importlib.import_module(f"{messages.__name__}.{file.name}")).values()
    if isinstance(member, type) and issubclass(member, Rpc) and "topic" in vars(member)
}
