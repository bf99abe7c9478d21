"""Which decoder reads which format. This file is copied into checkpoints with its imports.

libsndfile is several times faster, and PyAV misreads big-endian WAV. But libsndfile stops where a header says, so it
gets only files whose header covers all of their audio.
"""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from .streams import AudioError, ByteRange

Content: TypeAlias = bytes | mmap.mmap
HEAD_BYTES = 400
# By FFmpeg's names. Naming the format keeps FFmpeg from following playlists to other files.
_SIGNATURES = {
    "wav": rb"(RIFF|RIFX|RF64)....WAVE",
    "aiff": rb"FORM....AIF[FC]",
    "flac": rb"fLaC",
    "ogg": rb"OggS",
    "mov": rb"....(ftyp|moov|mdat|wide|free)",
    "matroska": rb"\x1aE\xdf\xa3",
    "avi": rb"RIFF....AVI ",
    "asf": rb"\x30\x26\xb2\x75",
    "caf": rb"caff",
    "amr": rb"#!AMR",
    "flv": rb"FLV\x01",
    "ape": rb"MAC ",
    "wv": rb"wvpk",
    "mpeg": rb"\0\0\x01\xba",
    "mpegts": rb"G.{187}G.{187}G|....G.{191}G.{191}G",
    "ac3": rb"\x0b\x77",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "mp3": rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xfd]",
}
# What starts each recording of several that were joined into one file, as `cat` and stream recorders do.
_STREAM_STARTS = {
    "flac": rb"fLaC[\0\x80]\0\0\x22",
    "ogg": rb"OggS\0\x02\0{8}",
    "mp3": rb"ID3[\x02-\x04]\0[\0\x40\x80\xc0][\0-\x7f]{4}",
}
_OGG_HEADER_BYTES = 1024  # The tracks of one recording all start within this.
_WAV_GSM, _WAV_MP3 = 0x31, 0x55


@dataclass(frozen=True)
class Part:
    """One recording in a file, and how to decode it."""

    bytes: ByteRange
    format: str | None
    decoder: Literal["libsndfile", "ffmpeg"]
    runs_past_header: bool = False  # An unfinished WAV.
    seeks_slowly: bool = False  # libsndfile would read all that comes before a cut.


def format_of(head: bytes) -> str | None:
    """FFmpeg's name for the format of a file that starts with `head`."""
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)


def parts_of(file: ByteRange) -> list[Part]:
    """The recordings in a file: one, unless files were joined."""
    if not len(file):
        raise AudioError("the file is empty")
    parts, start = [], 0
    with _content(file) as content:
        while start < len(content):
            audio_start = _after_tags(content, start)
            parts.append(_part_at(content, replace(file, start=audio_start)))
            start = parts[-1].bytes.stop
    return parts


@contextmanager
def _content(file: ByteRange) -> Iterator[Content]:
    if isinstance(file.source, bytes):
        yield file.source
    else:
        with file.open() as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            yield mapped


def _after_tags(content: Content, start: int) -> int:
    """Past any ID3v2 tags, which taggers put before every format, and the padding that follows them."""
    while len(tag := content[start : start + 10]) == 10 and tag.startswith(b"ID3"):
        size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(tag[6:])))
        start = min(start + 10 + size + 10 * bool(tag[5] & 0x10), len(content))
        if not format_of(content[start : start + HEAD_BYTES]):
            following = content[start : start + 2**16]
            start += len(following) - len(following.lstrip(b"\0"))
    return start


def _part_at(content: Content, rest: ByteRange) -> Part:
    head = content[rest.start : rest.start + HEAD_BYTES]
    name = format_of(head)
    if name in ("wav", "aiff"):
        return _chunked_part(content, rest, name)
    if name == "mov":
        return Part(replace(rest, stop=_end_of_boxes(content, rest.start)), name, "ffmpeg")
    if name is None and (rest.start or (rest.path or "").lower().endswith(".mp3")):
        name = "mp3"  # Recorded from a broadcast, it starts in the middle of a frame.
    if name in _STREAM_STARTS:
        after = rest.start + (_OGG_HEADER_BYTES if name == "ogg" else 1)
        rest = replace(rest, stop=_next(content, _STREAM_STARTS[name], after))
    is_complete = {
        None: True,  # Wave64, AU, NIST, VOC; or not audio, which libsndfile says.
        "flac": bool(int.from_bytes(head[21:26]) & (2**36 - 1)),  # Its length, written last.
        "ogg": head[28:].startswith((b"\x01vorbis", b"OpusHead")),
        "mp3": 0 <= len(rest) - _indexed_mp3_bytes(head) <= 128,  # An ID3v1 tag may follow.
    }
    return Part(rest, name, "libsndfile" if is_complete.get(name) else "ffmpeg", seeks_slowly=name == "mp3")


def _chunked_part(content: Content, rest: ByteRange, name: str) -> Part:
    """WAV and AIFF. A recorder writes the data's size last, so after a power cut the audio runs on past it."""
    magic = content[rest.start : rest.start + 4]
    order: Literal["little", "big"] = "little" if magic in (b"RIFF", b"RF64") else "big"
    place, chunk, encoding, size = rest.start + 12, b"", 0, 0
    while chunk not in (b"data", b"SSND") and place + 8 <= rest.stop:
        chunk, size = content[place : place + 4], int.from_bytes(content[place + 4 : place + 8], order)
        if chunk == b"fmt ":
            encoding = int.from_bytes(content[place + 8 : place + 10], order)
        if chunk == b"data" and magic == b"RF64":
            size = int.from_bytes(content[rest.start + 28 : rest.start + 36], order)
        place += 8 + size + size % 2
    unpadded = place - size % 2  # Some writers leave out the padding byte.
    fills_a_disk_block = size > 0 and rest.stop - place < 2**12 and not content[place : rest.stop].strip(b"\0")
    if place + 8 > rest.stop or fills_a_disk_block or any(_is_chunk(content, at, order) for at in (place, unpadded)):
        whole = replace(rest, stop=_next(content, _SIGNATURES["wav"] + b"|" + _SIGNATURES["aiff"], unpadded))
        return Part(whole, name, "ffmpeg" if encoding == _WAV_MP3 else "libsndfile", seeks_slowly=encoding == _WAV_GSM)
    if order == "big":
        raise AudioError(
            f"its header covers only {size} bytes of audio, and {rest.stop - place} more follow. "
            "Open it in an audio editor and save it again"
        )
    return Part(rest, name, "ffmpeg", runs_past_header=True)


def _is_chunk(content: Content, place: int, order: Literal["little", "big"]) -> bool:
    header = content[place : place + 8]
    if header.startswith((b"ID3", b"TAG", b"APETAG", b"LIST", b"RIFF", b"RIFX", b"RF64", b"FORM")):
        return True
    fits = place + 8 + int.from_bytes(header[4:], order) <= len(content) + 1
    return fits and bool(re.fullmatch(rb"[\w ()]{4}", header[:4]))


def _next(content: Content, signature: bytes, start: int) -> int:
    """Where the next joined file starts; else the end."""
    found = re.compile(signature, re.DOTALL).search(content, start)
    return found.start() if found else len(content)


def _end_of_boxes(content: Content, start: int) -> int:
    """Where a second MP4 starts; else the end."""
    place = start
    while len(header := content[place : place + 16]) == 16:
        if header[4:8] == b"ftyp" and place > start:
            return place
        size = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
        if size < 8:
            break
        place += size
    return len(content)


def _indexed_mp3_bytes(head: bytes) -> int:
    """The size that an MP3's index frame gives, or 0 if it has none."""
    index = re.search(rb"(Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....(....)", head[:60], re.DOTALL)
    return int.from_bytes(index[2]) if index else 0
