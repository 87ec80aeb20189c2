"""Users' JavaScript, run in QuickJS under time and memory limits."""

from headway.rules.scripts.overruns import Overruns
from headway.rules.scripts.sandbox import Quarantined, Sandbox
from headway.rules.scripts.script import Script, metadata_of

__all__ = ["Overruns", "Quarantined", "Sandbox", "Script", "metadata_of"]
