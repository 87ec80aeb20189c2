"""One node: its parts put together, started and stopped."""

from headway.server.doctor import diagnose
from headway.server.process import collect_cycles, tune_process
from headway.server.server import Server

__all__ = ["Server", "collect_cycles", "diagnose", "tune_process"]
