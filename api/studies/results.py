"""What a study returns."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from ...runtime.reports.summary import html_table

Row = dict[str, Any]
_ROWS_SHOWN = 200


class Results(list[Row]):
    """Rows with the same keys, so that `pandas.DataFrame(results)` takes them as they are.

    `to_dict()` gives what the command writes as JSON, and `results["key"]` one entry of that.
    """

    def __init__(self, rows: Iterable[Row], document: Mapping[str, Any]):
        super().__init__(rows)
        self._document = document

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return list(self)[cast(int, key)]
        if key not in self._document:
            raise KeyError(f"'{key}' is none of {', '.join(self._document)}; a row may have it")
        return self._document[key]

    def to_dict(self) -> dict[str, Any]:
        return dict(self._document)

    def _repr_html_(self) -> str:
        """A notebook shows this."""
        rows = (map(_shown, row.values()) for row in self[:_ROWS_SHOWN])
        more = f"<p>and {len(self) - _ROWS_SHOWN} more</p>" if len(self) > _ROWS_SHOWN else ""
        return html_table(list(self[0]) if self else [], rows) + more


def _shown(cell: object) -> object:
    if cell is None:
        return ""
    return f"{cell:.6g}" if isinstance(cell, float) else cell
