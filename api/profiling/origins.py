"""Names many entries at once: each one's instruction, and the nodes or line that it came from."""

from collections.abc import Hashable

import numpy as np

from ...dialects.common.elements import Array
from ...runtime.checks.attribution import Attribution
from ...runtime.recording.timeline import Timeline


class Origins:
    """Texts are given as their numbers in `texts`, since few of them differ."""

    def __init__(self, timeline: Timeline):
        self._timeline = timeline
        self.labels = timeline.labels
        self._attribution = Attribution(timeline.labels)
        self._numbers: dict[str, int] = {"": 0}
        first_sites: dict[Hashable, int] = {}
        self._alike_site = np.array(
            [
                first_sites.setdefault((op.location, op.parent), site)
                for site, op in enumerate(timeline.code.operations)
            ]
            + [-1]
        )
        """For each site, the first that has the same place."""

    @property
    def texts(self) -> list[str]:
        return list(self._numbers)

    def number(self, text: str) -> int:
        return self._numbers.setdefault(text, len(self._numbers))

    def names(self, sites: Array) -> Array:
        distinct, inverse = np.unique(sites, return_inverse=True)
        numbers = [self.number(self._timeline.site_name(site)) for site in distinct.tolist()]
        return np.array(numbers, np.int64)[inverse]

    def places(self, sites: Array, tasks: Array) -> Array:
        """The text is empty for what is no instruction."""
        operations = self._timeline.code.operations
        task_count = len(self._timeline.labels)
        alike = self._alike_site[np.maximum(sites, -1)]
        distinct, inverse = np.unique(alike * task_count + tasks, return_inverse=True)
        numbers: list[int] = []
        for key in distinct:
            site, task = divmod(int(key), task_count)
            place = "" if site < 0 else self._attribution.place(operations[site], task)
            numbers.append(self.number(place))
        return np.array(numbers, np.int64)[inverse]
