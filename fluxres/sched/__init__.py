"""Scheduler plugins: their base class, and those that ship. See docs/scheduler.md."""

from fluxres.sched.plugin import Scheduler
from fluxres.sched.queue import Job

__all__ = ["Job", "Scheduler"]
