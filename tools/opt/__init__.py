"""The `sfumato-opt` command."""

from ...api.compiling.gc_thresholds import until_exit
from ...api.compiling.plugins import blaming_plugins
from ...api.storage import files
from ..exits import reporting_errors


def main() -> None:
    with until_exit(), reporting_errors(), blaming_plugins(), files.tracking():
        from .tool import Opt  # Importing is most of a short run, so it is in here too.

        Opt(description="Run sfumato's and xDSL's passes on IR text.").run()
