"""The `sfumato-opt` command."""

from ...api import files
from ...api.gc_thresholds import until_exit
from ...api.plugins import blaming_plugins
from ..exits import reporting_errors


def main() -> None:
    with until_exit(), reporting_errors(), blaming_plugins(), files.tracking():
        from .tool import Opt  # Importing is most of a short run, so it is in here too.

        Opt(description="Run sfumato's and xDSL's passes on IR text.").run()
