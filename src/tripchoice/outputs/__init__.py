"""The guard for outputs: none is an input, a folder loses only what we wrote, and files change together."""

from tripchoice.outputs.folder import OutputFolder, written_with
from tripchoice.outputs.guard import guard_output

__all__ = ["OutputFolder", "guard_output", "written_with"]
