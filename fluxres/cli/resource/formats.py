"""The named formats of the `resource` commands."""

from fluxres.cli.arguments import Parser
from fluxres.cli.formatconfig import Format, FormatConfig

_COUNTS = "{state:>10} ?+:{queue:<5} ?:{propertiesx:<10.10+} {nnodes:>6} +:{ncores:>6} "
_HEALTH = "{state:>12} {color_up}{up:>2}{color_off} {nnodes:>6} "
_SINCE = "{timestamp!d:%b%d %R::<12} {state:<8.8} "
_REASON = "+:{reason:<30.30} {nodelist}"
_WHO = "+:{source:<6} +:{user:<8} "
_TIMERS = "?:{deadline!d:%b%d %R::<11} ?:{until!d:%b%d %R::<11} "
_BUILT_IN = {
    "list": {
        "default": Format("Counts and hosts", _COUNTS + "?+:{ngpus:>5} {nodelist}"),
        "rlist": Format("Counts, and the ids of cores and GPUs", _COUNTS + "+{ngpus:>5} {rlist}"),
    },
    "status": {
        "default": Format("States and hosts", _HEALTH + "{nodelist}"),
        "long": Format("With the reasons of drains", _HEALTH + _REASON),
    },
    "drain": {
        "long": Format("With ranks, and whole reasons", _SINCE + "{ranks:<8.8+} " + _REASON),
        "full": Format("With who asked, and the timers", _SINCE + _WHO + _TIMERS + _REASON),
        "default": Format("Times, reasons and hosts", _SINCE + "{reason:<30.30+} {nodelist}"),
    },
}


def add_format(parser: Parser) -> None:
    parser.add(
        "-o --format FORMAT",
        "a format string, such as '{state} {nodelist}', or a format's name; help lists those",
        default="default",
    )
    parser.add_no_header()


def formats_of(command: str) -> FormatConfig:
    return FormatConfig("flux-resource", _BUILT_IN, command)
