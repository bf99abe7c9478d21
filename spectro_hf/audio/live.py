"""Live sources of samples."""

import queue
from collections.abc import Iterator
from io import BufferedReader

import numpy as np

from ..errors import SpectroError, require
from .samples import ChannelRanges, mix_down, to_mono

PATIENCE_SECONDS = 5
PCM_FORMATS = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4", "u8": "u1"}


def pcm_chunks(source: BufferedReader, pcm_format: str, channels: int) -> Iterator[np.ndarray]:
    """Raw interleaved PCM as mono chunks, each as soon as it arrives."""
    kind, rest, ranges = np.dtype(PCM_FORMATS[pcm_format]), b"", ChannelRanges()
    full_scale = 2.0**31 if pcm_format == "s32le" else None
    if not (head := source.peek(4)[:4]):
        raise SpectroError("Standard input is empty. Check the program that should be sending PCM.")
    if head in (b"RIFF", b"RF64", b"fLaC", b"OggS", b"FORM") or head.startswith(b"ID3"):
        raise SpectroError("Standard input is an audio file, not raw PCM. Use `detect`, or record with -t raw.")
    while data := source.read1(2**16):
        data = rest + data
        whole = len(data) - len(data) % (kind.itemsize * channels)
        rest = data[whole:]
        if whole:
            try:
                block = to_mono(np.frombuffer(data[:whole], kind), full_scale).reshape(-1, channels)
                yield mix_down(block, ranges.add(block).live)
            except ValueError as error:
                raise SpectroError(f"Standard input is not {pcm_format} audio. Check --pcm_format. {error}") from error


def open_microphone(device: str | None) -> tuple[Iterator[np.ndarray], int]:
    """Chunks from a microphone, and their rate, which is the device's own."""
    try:
        sounddevice = require("sounddevice", extra="listen")
    except OSError as error:
        raise SpectroError(f"{error}. Install it (libportaudio2 on Debian), or pipe PCM in with --stdin.") from error
    chosen = int(device) if device and device.isdecimal() else device
    heard: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
    try:
        stream = sounddevice.InputStream(
            device=chosen, channels=1, dtype="float32", callback=lambda data, *_: heard.put(data[:, 0].copy())
        )
    except (sounddevice.PortAudioError, ValueError) as error:
        raise SpectroError(
            f"Cannot open the microphone ({error}). Name one with --microphone (`python -m sounddevice` lists them), "
            "or pipe PCM in with --stdin."
        ) from error

    def chunks() -> Iterator[np.ndarray]:
        with stream:
            while True:
                try:
                    yield heard.get(timeout=PATIENCE_SECONDS)
                except queue.Empty:
                    # Someone may be relying on this to hear for them, so silence from the device is an error.
                    raise SpectroError(
                        "The microphone has stopped sending sound. Check that it is plugged in."
                    ) from None

    return chunks(), round(stream.samplerate)
