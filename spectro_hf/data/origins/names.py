"""The recording, speaker or patient that a file's name or folder gives away."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import pandas as pd

from ..tables.columns import SPLIT_NAMES, fold_name, plain_name, split_name
from .values import Candidate, is_identifier, is_one_a_class

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TIMESTAMP = r"(?<!\d)(?:19|20)\d\d-?[01]\d-?[0-3]\d(?:[_T -]?[0-2]\d[-_:.]?[0-5]\d(?:[-_:.]?[0-5]\d)?)?(?!\d)"
_FIELD = re.compile(rf"{_UUID}|{_TIMESTAMP}|\d+\.\d+s?(?![\d.])|[^\W_]+", re.IGNORECASE)
_VIDEO_ID = re.compile(r"Y?([\w-]{11})(?=$|[_.-]\d)", re.ASCII)
# With a number after them, these only count clips.
_COUNTING_WORDS = r"clip|take|sample|file|audio|sound|seg|segment|chunk|slice|part|cut|split|aug|copy|v|n|no|nr"
_COUNTER = re.compile(r"\d+|[a-z]")
_NEVER_A_SOURCE = re.compile(rf"({_COUNTING_WORDS})\d+|\d+\.\d+s?")  # A count, a time or a score.
_AUGMENTATIONS = {
    *("aug", "augmented", "copy", "noise", "noisy", "pitch", "shift", "shifted", "stretch", "stretched", "speed"),
    *("reverb", "gain", "slow", "fast"),
}
_PERSON = re.compile(r"(p|s|spk|speaker|subj|subject|patient|user|actor|person|participant)\d+")
# These say something of a clip, but not where it is from.
_ATTRIBUTES = {
    *("male", "female", "left", "right", "mono", "stereo", "orig", "original", "clean", "raw", "nohash"),
    *("rec", "recording", "zoom", "track", "voice", "memo"),
    *(name for names in SPLIT_NAMES.values() for name in names),
    *_COUNTING_WORDS.split("|"),
    *_AUGMENTATIONS,
}
_STORAGE_FOLDER = re.compile(r"(audios?|wavs?|clips|data|files|sounds|raw|mp3|flac|ogg|part|batch|shard|chunk|disk)\d*")


def folder_candidates(files: Sequence[str], classes: pd.Series) -> list[Candidate]:
    """Folder levels that are neither the class, a split, a fold nor mere storage, from the top down."""
    folders = [file.split("/")[:-1] if not re.match(r"/|[A-Za-z]:", file) else [] for file in files]
    found = []
    for depth in range(max(map(len, folders))):
        names = pd.Series([parts[depth] if len(parts) > depth else "" for parts in folders])
        others = {
            name: ""
            for name in set(names)
            if split_name(name) or fold_name(name) or _STORAGE_FOLDER.fullmatch(plain_name(name))
        }
        is_class = [plain_name(name.removeprefix("-")) in map(plain_name, own) for name, own in zip(names, classes)]
        names = names.replace(others).mask(is_class, "")
        if names[names != ""].nunique() > 1 and not is_one_a_class(names, classes) and 2 * sum(is_class) < len(names):
            found.append(Candidate("the same folder", names))
    return sorted(found, key=lambda level: level.values.nunique() < 3)  # Two folders are more often two kinds.


def name_candidate(files: Sequence[str], classes: pd.Series) -> Candidate | None:
    """The leftmost part of the names that is neither the class, a constant nor a running number."""
    stems = [re.sub(r"\.\w{1,5}$", "", re.split(r"[\\/]", file)[-1]) for file in files]
    has_video_ids = sum(map(_starts_with_video_id, stems)) > 0.8 * len(stems)
    words = {own: {word for name in own for word in _class_words(name)} for own in set(classes)}
    fields = [_fields(stem, words[own], has_video_ids) for stem, own in zip(stems, classes)]
    counts = Counter(field for own in fields for field in set(own))
    constant = {field for field, count in counts.items() if count > 0.9 * len(fields) and not field.isdecimal()}
    # Names with as many parts are taken to follow one scheme.
    schemes: dict[int, dict[int, list[str]]] = defaultdict(dict)
    for row, own in enumerate(fields):
        own = [field for field in own if field not in constant]
        schemes[len(own)][row] = own
    sources = pd.Series("", index=range(len(stems)), dtype=object)
    for rows in schemes.values():
        table = pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)
        field = _source_field(table, classes.iloc[table.index], is_minority=4 * len(rows) < len(stems))
        if field is not None:
            sources[table.index] = table[field]
    if any(
        _AUGMENTATIONS.intersection(_FIELD.findall(stem.casefold())) - words[own] for stem, own in zip(stems, classes)
    ):
        # pitch_dog_001 was made from dog_001.
        sources = sources.mask(
            sources == "", [" ".join([*own, *parts]) if parts else "" for own, parts in zip(classes, fields)]
        )
    # Cuts of one file are together anyway.
    is_shared = pd.DataFrame({"source": sources, "file": files})[sources != ""].drop_duplicates()["source"].duplicated()
    return Candidate("the same part of their names", sources) if is_shared.any() else None


def _class_words(name: str) -> set[str]:
    """A class that is a number is found by its place instead: as a word, it would match running numbers too."""
    return {word for word in (plain_name(name), *_FIELD.findall(name.casefold())) if not word.isdecimal()}


def _fields(stem: str, class_words: set[str], has_video_ids: bool) -> list[str]:
    video = _VIDEO_ID.match(stem) if has_video_ids else None
    fields = (
        [video[1].casefold(), *_FIELD.findall(stem[video.end() :].casefold())]
        if video
        else _FIELD.findall(stem.casefold())
    )
    # dog001 is the class and a number.
    fields = [
        numbered[2] if (numbered := re.fullmatch(r"(\D+)(\d+)", field)) and numbered[1] in class_words else field
        for field in fields
    ]
    return [field for field in fields if field not in class_words and field not in _ATTRIBUTES]


def _starts_with_video_id(stem: str) -> bool:
    """YouTube's have hyphens and underscores of their own."""
    video = _VIDEO_ID.match(stem)
    return bool(video and re.search("[a-z]", video[1]) and re.search("[A-Z]", video[1][1:]))


def _source_field(table: pd.DataFrame, classes: pd.Series, *, is_minority: bool) -> int | None:
    informative = [field for field in table if not _is_redundant(table[field], classes, is_minority)]
    for place, field in enumerate(informative):
        values, later = table[field], [table[other] for other in informative[place + 1 :]]
        distinct = values.unique()
        if _share(distinct, is_identifier) > 0.8 and not _are_consecutive(distinct):
            if len(distinct) < len(values) or not _share(distinct, re.compile(_TIMESTAMP).fullmatch):
                return field if later or place == 0 else None  # At the end of a name, a long number is a time.
        elif len(distinct) < len(values) and _could_be_source(values, later, classes, is_first=place == 0):
            return field
    return None


def _is_redundant(values: pd.Series, classes: pd.Series, is_minority: bool) -> bool:
    """A constant, or the class under another name. One speaker's names may follow a scheme of their own, though."""
    if is_identifier(values.iloc[0]):
        return False
    if values.nunique() == 1:
        return not (is_minority and classes.nunique() > 1 and values.iloc[0].isalpha())
    return is_one_a_class(values, classes) and len(values) > classes.nunique()


def _could_be_source(values: pd.Series, later: list[pd.Series], classes: pd.Series, *, is_first: bool) -> bool:
    distinct = values.unique()
    if _share(distinct, _NEVER_A_SOURCE.fullmatch) > 0.8:
        return False
    are_counters = _share(distinct, _COUNTER.fullmatch) > 0.8
    if not later:
        # Numbering that starts again in each class, as a recorder's does, is no source.
        is_repeated_in_class = pd.DataFrame({"value": values, "class": classes.to_numpy()}).duplicated().any()
        are_names = _are_words(distinct) or (is_repeated_in_class and not are_counters)
        return (are_names and (is_first or len(distinct) > 2)) or _share(distinct, _PERSON.fullmatch) > 0.8
    # A fold, a microphone or a running number may come before the source.
    ids = [other for other in later if _share(other.unique(), is_identifier) > 0.8 and not _are_times(other, values)]
    is_crossed = any(values.groupby(other).nunique().mean() > 1.2 for other in ids)
    if ids and (len(distinct) <= 2 or (are_counters and (len(distinct) <= 10 or is_crossed))):
        return False
    starts_a_count = are_counters and any(value.lstrip("0") in ("", "1") for value in distinct)
    if starts_a_count and any(_are_words(other.unique()) and other.nunique() > 2 for other in later):
        return False
    return len(distinct) > 2 or (is_first and not are_counters)


def _are_words(values: Sequence[str]) -> bool:
    return _share(values, lambda value: len(value) > 2 and value.isalpha()) > 0.8


def _are_times(values: pd.Series, sources: pd.Series) -> bool:
    """Offsets and counters recur under many sources, and an id under one."""
    under = sources.groupby(values).nunique()
    return (values.iloc[0].isdecimal() and (under > 1).mean() > 0.2) or _are_consecutive(values.unique())


def _are_consecutive(values: Sequence[str]) -> bool:
    numbers = [int(value) for value in values if value.isdecimal() and len(value) < 19]
    return len(numbers) == len(values) > 1 and max(numbers) - min(numbers) < 2 * len(numbers)


def _share(values: Sequence[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(value)) for value in values) / len(values)
