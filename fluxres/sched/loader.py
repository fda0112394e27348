"""Loads a plugin by its name or path, and says in one line why if that fails."""

import os
import sys
import traceback
from collections.abc import Collection
from importlib import import_module
from inspect import getattr_static, iscoroutinefunction, isfunction, isgeneratorfunction, signature
from types import ModuleType
from typing import TypeGuard

from fluxres.model.errors import InputError, brief, describe, quote
from fluxres.model.schedspec import is_path, split_spec
from fluxres.sched.params import arguments_for
from fluxres.sched.plugin import HOOKS, Scheduler, schedules, warn_of_misspelled_hooks

SHIPPED = ("backfill", "conservative", "easy", "fcfs", "topo")
ENTRY_POINTS = "fluxres.schedulers"

_MODULE_NAME = "fluxres_scheduler_plugin"
_MAX_CAUSE_CHARS = 500


def load(spec: str) -> Scheduler:
    """Construct the plugin that NAME or PATH[:CLASS] means, with any ,KEY=VALUE after it.

    Any failure raises InputError.
    """
    spec, params = split_spec(spec)
    path, class_name = _split(spec)
    try:
        if (name := spec.lower()) in SHIPPED:
            found = getattr(import_module(f"fluxres.sched.{name}"), name.capitalize())
        elif is_path(spec):
            found = _class_in(_run_file(path), class_name)
        else:
            found = _installed(spec)
        plugin = _checked(found, spec)
        try:
            arguments = arguments_for(plugin, params)
        except InputError as error:
            raise _LoadError(f"{spec}: {error}") from None
        return plugin(**arguments)
    except _LoadError as error:
        raise InputError(str(error)) from None
    except (Exception, SystemExit) as error:
        mend = "mend the plugin or its parameters" if params else "mend the plugin, or pick another"
        raise InputError(f"{blame(error, [path], spec)}: {mend}") from None


def files_of(plugin: Scheduler) -> list[str]:
    """The files whose lines `blame` should prefer."""
    return [getattr(sys.modules.get(type(plugin).__module__), "__file__", "")]


def blame(error: BaseException, files: Collection[str], otherwise: str) -> str:
    """Describe a plugin's error in one line, as FILE:LINE and the message.

    The line is the innermost one in `files`, or else the innermost one outside this package. If
    there is neither, `otherwise` stands in its place.
    """
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    cause = describe(error) if isinstance(error, Exception) else str(error)
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        frames.append((error.filename, error.lineno))
        cause = error.msg
    ours = (os.path.dirname(__file__), "<")
    suspects = [f for f in frames if f[0] in files] or [
        f for f in frames if not f[0].startswith(ours)
    ]
    where = "{}:{}".format(*suspects[-1]) if suspects else otherwise
    text = f"{where}: {type(error).__name__}: {cause}".removesuffix(": ")
    return brief(text, len(where) + _MAX_CAUSE_CHARS)


class _LoadError(Exception):
    """A failure whose message is complete. An error from the plugin's code needs `blame`."""


def _split(spec: str) -> tuple[str, str]:
    path, colon, class_name = spec.rpartition(":")
    return (path, class_name) if colon and class_name.isidentifier() else (spec, "")


def _run_file(path: str) -> ModuleType:
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise _LoadError(f"{describe(error)}: give the path of a scheduler's .py file") from None
    module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
    module.__file__ = path
    # So that the plugin can import the files beside it.
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    exec(compile(source, path, "exec"), vars(module))
    return module


def _class_in(module: ModuleType, name: str) -> object:
    path = module.__file__
    own = {
        value: value.__name__
        for value in vars(module).values()
        if _is_plugin(value) and value.__module__ == module.__name__
    }
    names = ", ".join(own.values())
    if name in vars(module):
        return vars(module)[name]
    if not own:
        raise _LoadError(f"{path} defines no subclass of fluxres.sched.Scheduler: add one")
    if name:
        raise _LoadError(f"{path} has no class {name}: pick one of {names}")
    if len(own) > 1:
        raise _LoadError(f"{path} defines several schedulers ({names}): pick one with {path}:CLASS")
    return next(iter(own))


def _installed(name: str) -> object:
    # Slow to import, and the shipped schedulers do not need it.
    from importlib.metadata import entry_points

    points = {point.name: point for point in entry_points(group=ENTRY_POINTS)}
    folded = {key.lower(): point for key, point in points.items()}
    if point := points.get(name) or folded.get(name.lower()):
        return point.load()
    known = ", ".join(sorted({*SHIPPED, *points}))
    raise _LoadError(f"no scheduler {quote(name)}: pick one of {known}, or a .py file's path")


def _is_plugin(value: object) -> TypeGuard[type[Scheduler]]:
    return isinstance(value, type) and issubclass(value, Scheduler)


def _checked(found: object, spec: str) -> type[Scheduler]:
    if not _is_plugin(found):
        raise _LoadError(f"{spec} is not a subclass of fluxres.sched.Scheduler: make it one")
    if not schedules(found):
        raise _LoadError(f"{spec}: {found.__name__} starts no jobs: give it a schedule() method")
    for name in HOOKS:
        _check_hook(name, getattr_static(found, name))
    warn_of_misspelled_hooks(found)
    return found


def _check_hook(name: str, hook: object) -> None:
    """Refuse now what would never run, or fail only once a job comes."""
    if not isfunction(hook) or hook is (usual := getattr(Scheduler, name)):
        return
    where = f"{hook.__code__.co_filename}:{hook.__code__.co_firstlineno}"
    if iscoroutinefunction(hook) or isgeneratorfunction(hook):
        raise _LoadError(
            f"{where}: {name}() would never run: make it a plain method, with no async and no yield"
        )
    arguments = list(signature(usual).parameters)
    try:
        signature(hook, follow_wrapped=False).bind(*arguments)
    except TypeError:
        raise _LoadError(
            f"{where}: {name}() has the wrong arguments: write def {name}({', '.join(arguments)})"
        ) from None
