"""Starting a server, of one process or of several."""

from collections.abc import Sequence
from pathlib import Path

from tripchoice.errors import import_extra
from tripchoice.models.plugins import import_plugins
from tripchoice.serving.settings import ServingSettings


def serve(model: str | Path, settings: ServingSettings, plugins: Sequence[str] = ()) -> None:
    """Answer requests until interrupted. Those in progress are finished first.

    Args:
        model: A saved model, or a registry to follow.
        settings: Where to listen, what to accept, and how many workers to run.
        plugins: Modules that register families, for each worker to import.

    Raises:
        TripchoiceError: The model cannot be served, or the port cannot be opened.
    """
    if settings.workers > 1:
        from tripchoice.serving.supervisor import supervise

        supervise(model, settings, plugins)
    else:
        import_plugins(plugins)
        import_extra("tripchoice.serving.process", "serve").serve_alone(model, settings)
