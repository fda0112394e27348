"""The services that every broker has, whatever modules it loads."""

from fluxres.broker.builtins.clients import EventService, ServiceService
from fluxres.broker.builtins.facts import AttrService, ConfigService
from fluxres.broker.builtins.modules import ModuleService
from fluxres.broker.builtins.process import BrokerService
from fluxres.broker.builtins.tree import OverlayService
from fluxres.broker.module import Module

BUILTINS: dict[str, type[Module]] = {
    "attr": AttrService,
    "broker": BrokerService,
    "config": ConfigService,
    "event": EventService,
    "module": ModuleService,
    "overlay": OverlayService,
    "service": ServiceService,
}
