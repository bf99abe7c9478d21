"""Which of two classes is the one to detect."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import SpectroError, did_you_mean, join_names
from ..options import option
from ..tasks.task import Task

_NEGATIVE = re.compile(
    r"0|false|neg(ative)?s?|absent|none|nothing|background|noise|silence|others?|unknown|normal|healthy|control"
    r"|(no|not|non|without)([\W_].*)?",
    re.IGNORECASE,
)
_POSITIVE = re.compile(r"1|true|yes|pos(itive)?s?|present|target", re.IGNORECASE)
# A near tie must not change the positive class when a few clips are added.
RARER = 0.8


@dataclass
class PositiveClassOptions:
    positive_class: str | None = option(
        None,
        "Of two classes, the one to detect. By default the one opposite a name such as 'background', 'normal' or "
        "'no', else the clearly rarer one, else the second.",
    )

    def positive_of(self, labels: Sequence[str], counts: np.ndarray, task: Task) -> str | None:
        """The positive class; None unless there are two classes and each clip has one."""
        given = None if self.positive_class is None else str(self.positive_class)
        if not task.classes_exclude_each_other or len(labels) != 2:
            if given is not None:
                raise SpectroError(
                    f"--positive_class is for two classes, and this data has {len(labels)} {task.class_noun}. "
                    "Leave it out, or merge the classes into two with --label_map."
                )
            return None
        if given is not None and given not in labels:
            raise SpectroError(
                f"--positive_class {given} is not one of the "
                f"classes: {join_names(labels)}.{did_you_mean(given, labels)}"
            )
        return given or labels[_default(labels, counts)]


def _default(labels: Sequence[str], counts: np.ndarray) -> int:
    def sign(name: str, other: str) -> int:
        negates_other = re.fullmatch(rf"(no|not|non)[\W_]?{re.escape(other)}", name, re.IGNORECASE)
        return bool(_POSITIVE.fullmatch(name)) - bool(_NEGATIVE.fullmatch(name)) - 2 * bool(negates_other)

    first, second = sign(labels[0], labels[1]), sign(labels[1], labels[0])
    return int(second > first) if first != second else int(counts[0] >= RARER * counts[1])
