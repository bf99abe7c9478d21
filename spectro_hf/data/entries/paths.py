"""Finding the audio that a label file names."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ...audio.formats import is_audio_name, visible_files
from ...errors import SpectroError, join_names
from .file_tree import AudioFile, FileTree

METADATA_FOLDERS = ("meta", "metadata", "annotations", "labels")
# A folder's siblings are searched only if they are about as large as a dataset.
_MOST_SIBLING_FOLDERS = 5000
_LABEL_FILE_WORDS = r"labels?|annotations?|annots?|marks|events|selections?|segments|meta(data)?|gt"
Parts = tuple[str, ...]


class FileFinder:
    """Resolves Windows paths, another machine's folders, bare names, other letter case and missing extensions."""

    def __init__(self, tree: FileTree) -> None:
        self.tree = tree
        self._claims: dict[tuple[AudioFile, str], tuple[int, str]] = {}

    def exists(self, name: str) -> bool:
        return bool(name) and (_stem(_parts(name)[-1]),) in self._by_ending

    def find_all(self, names: Sequence[str], *, beside: str = "", any_format: bool = False) -> dict[str, AudioFile]:
        """The file of each name in the label file `beside`. One that is missing is listed later, as unreadable."""
        folder, found, wanted = posixpath.dirname(beside), {}, {}
        for name in dict.fromkeys(names):
            written = os.path.expanduser(name.replace("\\", "/"))
            if file := self._as_written(written, folder):
                found[name] = file
            else:
                wanted[name] = written
        best = {name: self._best_matches(written, folder, any_format) for name, written in wanted.items()}
        # A name alone is enough only if the whole folder was renamed: a missing dog/1.wav is not cat/1.wav.
        was_renamed = not found and not any(is_close for is_close, _ in best.values())
        for name, (is_close, files) in best.items():
            if not is_close and not (was_renamed and re.match(r"/|[A-Za-z]:", wanted[name])):
                files = []
            if len(files) > 1:
                raise SpectroError(
                    f"'{name}' could be {join_names((file.name for file in files), 3)}. Write its folder in "
                    "the table too."
                )
            found[name] = files[0] if files else self._file_at(wanted[name], folder)
        _refuse_namesakes({name: found[name] for name in wanted}, self.tree.shown(beside))
        return found

    def recordings(self, names: Sequence[str], *, beside: str) -> dict[str, AudioFile]:
        """As `find_all`, for marks: a recording may have been converted, and a missing one is an error."""
        found = self.find_all(names, beside=beside, any_format=True)
        if absent := [name for name, file in found.items() if not os.path.isfile(file.path)]:
            raise SpectroError(
                f"{self.tree.shown(beside)} has marks in {join_names(absent, 3)}, which is not in {self.tree.origin}. "
                "Add the recording, or remove its rows."
            )
        return found

    def is_named_like_a_recording(self, name: str) -> bool:
        return any((stem,) in self._by_ending for stem in _recording_stems(name))

    def recording_named_like(self, name: str) -> AudioFile:
        """day1.wav for day1.Table.1.selections.txt: beside it, or in the folder that mirrors its own."""
        shown, stems = self.tree.shown(name), _recording_stems(name)
        stem = next((stem for stem in stems if (stem,) in self._by_ending), None)
        if stem is None:
            raise SpectroError(
                f"{shown} has no recording. Name it after one: {stems[-1]}.txt goes with {stems[-1]}.wav."
            )
        path = (*_parts(name)[:-1], stem)
        endings = (self._by_ending.get(path[start:]) for start in range(len(path)))
        entries = self._by_whole_path.get(path) or next(filter(None, endings))
        files = self._nearest([file for _, file in entries], posixpath.dirname(name))
        files = [file for file in files if _parts(name)[-1].startswith(_parts(file.name)[-1])] or files
        if len(files) > 1:
            raise SpectroError(
                f"{shown} could belong to {join_names((f.name for f in files), 3)}. Keep one of them beside it."
            )
        # site2/0600.txt is not about site1/0600.wav, though site2 has lost its own.
        own, theirs = set(_parts(name)[:-1]), set(_parts(files[0].name)[:-1])
        shared = len(own & theirs)
        rival_shared, rival = self._claims.setdefault((files[0], _parts(name)[-1]), (shared, name))
        if (own - theirs) & self._audio_folders or rival_shared != shared:
            orphan = self.tree.shown(rival if rival_shared < shared else name)
            raise SpectroError(f"{orphan} has no recording: {files[0].name} belongs to another folder. Add its own.")
        return files[0]

    def _as_written(self, written: str, folder: str) -> AudioFile | None:
        for name in (posixpath.normpath(posixpath.join(folder, written)), posixpath.normpath(written)):
            if "files" in vars(self.tree) and name in self.tree.files:
                return AudioFile(name, str(self.tree.files[name]))
            if os.path.isfile(self.tree.root / name):
                return self._file_at(name, "")
        return None

    def _file_at(self, written: str, folder: str) -> AudioFile:
        path = os.path.normpath(os.path.join(self.tree.root, folder, written))
        if not os.path.isfile(path) and os.path.isfile(written):
            path = os.path.abspath(written)
        root = os.path.join(self.tree.root, "")
        return AudioFile(path.removeprefix(root).replace(os.sep, "/") if path.startswith(root) else path, path)

    def _best_matches(self, written: str, folder: str, any_format: bool) -> tuple[bool, list[AudioFile]]:
        """The files whose paths end most like `written`, and whether more than their names agree."""
        *folders, name = _parts(written)
        wanted = (*folders, _stem(name))
        is_whole: list[AudioFile] = []
        for size in range(len(wanted), 0, -1):
            ending = wanted[-size:]
            entries = self._by_whole_path.get(ending, []) if size < len(wanted) else []
            is_whole = [file for _, file in entries]
            if size == 1 and not is_whole and len(wanted) > 1:
                entries = entries if len(entries := self._by_ending.get(ending, [])) == 1 else []
            elif not entries:
                # Where thousands share a name, the one in the label file's own folder is found without a search.
                entries = self._by_whole_path.get((*_parts(folder), *ending), []) or self._by_ending.get(ending, [])
            files = [file for parts, file in entries if parts[-1] == name]
            if not files and (any_format or not is_audio_name(written)):
                files = [file for _, file in entries]
            if files:
                return bool(is_whole) or size > 1 or len(wanted) == 1, self._nearest(files, folder)
        return False, []

    @staticmethod
    def _nearest(files: list[AudioFile], folder: str) -> list[AudioFile]:
        """Those in the folder, else those that share most of its folders' names."""
        own = set(_parts(folder))

        def closeness(file: AudioFile) -> tuple[bool, int]:
            return posixpath.dirname(file.name) == folder, len(own & set(_parts(file.name)[:-1]))

        best = max(map(closeness, files))
        return [file for file in files if closeness(file) == best]

    @cached_property
    def audio(self) -> list[AudioFile]:
        """The tree's audio or, if it has none, that of the folders beside it."""
        if self.tree.audio or self.tree.root.parent in (self.tree.root, Path(self.tree.root.anchor), Path.home()):
            return list(self.tree.audio.values())
        parent = self.tree.root.parent
        paths = [path for path in visible_files(parent, most_folders=_MOST_SIBLING_FOLDERS) if is_audio_name(path.name)]
        return [AudioFile(path.relative_to(parent).as_posix(), str(path)) for path in paths]

    @cached_property
    def _by_ending(self) -> dict[Parts, list[tuple[Parts, AudioFile]]]:
        index: dict[Parts, list[tuple[Parts, AudioFile]]] = defaultdict(list)
        for whole, entries in self._by_whole_path.items():
            for start in range(len(whole)):
                index[whole[start:]] += entries
        return dict(index)

    @cached_property
    def _by_whole_path(self) -> dict[Parts, list[tuple[Parts, AudioFile]]]:
        index = defaultdict(list)
        for file in self.audio:
            parts = _parts(file.name)
            index[*parts[:-1], _stem(parts[-1])].append((parts, file))
        return dict(index)

    @cached_property
    def _audio_folders(self) -> set[str]:
        return {folder for parts in self._by_whole_path for folder in parts[:-1]}


def _refuse_namesakes(found: dict[str, AudioFile], origin: str) -> None:
    """D:/a/1.wav and D:/b/1.wav cannot both be the only 1.wav here."""
    first: dict[AudioFile, str] = {}
    for name, file in found.items():
        other = first.setdefault(file, name)
        if any(one != two for one, two in zip(_parts(name)[-2::-1], _parts(other)[-2::-1])):
            raise SpectroError(
                f"{origin}: '{other}' and '{name}' both lead to {file.name}. Keep them in folders of those names."
            )


def _recording_stems(name: str) -> list[str]:
    """What a label file's recording could be called, longest first."""
    base = _parts(name)[-1]
    ends = [end.start() for end in re.finditer(rf"\.|[_ -]({_LABEL_FILE_WORDS})\.[^.]*$", base)]
    return [base[:end] for end in reversed(ends)] or [base]


def _parts(path: str) -> Parts:
    parts = re.split(r"[\\/]", unicodedata.normalize("NFC", path).casefold())
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_audio_name(name) else name
