"""The ONNX graph around the network: samples to frames, frames to windows, and window logits to scores.

It restates `SpectrogramFeatureExtractor` in operators that every runtime has. Each export is checked against it.
"""

import math
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..features.feature_extraction_spectrogram import TRIM_MARGIN_FRAMES, SpectrogramFeatureExtractor
from ..features.spectra import SILENCE_DB, SILENCE_POWER, TRIM_RATIO, taper
from .onnx_engine import FRAMES, PADDED, WINDOW_LOGITS, WINDOWS


class Graph:
    """`graph.Add(a, 1)` appends a node and returns its output's name. Inputs that are not names become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def __getattr__(self, operator: str) -> Any:
        def add(*inputs: Any, output: str | None = None, **attributes: Any) -> str:
            output = output or f"audio/{len(self.nodes)}"
            self.nodes.append(
                helper.make_node(
                    operator,
                    list(map(self._name, inputs)),
                    [output],
                    f"audio/{operator}{len(self.nodes)}",
                    **attributes,
                )
            )
            return output

        return add

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"audio/constant{len(self.constants)}"))
        return self.constants[-1].name

    def length(self, tensor: str) -> str:
        return self.Gather(self.Shape(tensor), 0)


def with_audio_input(
    network: onnx.ModelProto, extractor: SpectrogramFeatureExtractor, *, classes: int, multi_label: bool
) -> onnx.ModelProto:
    """From a model of `WINDOWS` to `WINDOW_LOGITS`, one of `samples`, (any length,), to `scores`, (classes,)."""
    g, float32 = Graph(), TensorProto.FLOAT
    samples = _trimmed(g, "samples", TRIM_MARGIN_FRAMES * extractor.hop_length) if extractor.trim_silence else "samples"
    g.Pad(samples, [extractor.n_fft // 2] * 2, output=PADDED)
    _frames(g, extractor)
    silent, width = extractor.silent_frame_db, extractor.num_frames
    _windows(g, FRAMES if silent is None else _used_part(g, silent), width, loop=extractor.loop)
    g.nodes.extend(network.graph.node)
    if multi_label:
        g.Sigmoid(g.ReduceMax(WINDOW_LOGITS, [0], keepdims=0), output="scores")
    else:
        loudness = g.Sqrt(g.ReduceMean(g.Exp(g.Mul(WINDOWS, math.log(10) / 10)), [1, 2, 3], keepdims=0))
        g.Softmax(g.MatMul(g.Div(loudness, g.ReduceSum(loudness)), WINDOW_LOGITS), output="scores")
    describe = helper.make_tensor_value_info
    inner = [describe(PADDED, float32, ["padded"]), describe(FRAMES, float32, ["frames", *extractor.frame_shape])]
    graph = helper.make_graph(
        g.nodes,
        "spectro_hf",
        [describe("samples", float32, ["samples"])],
        [describe("scores", float32, [classes])],
        [*g.constants, *network.graph.initializer],
        value_info=[*inner, *network.graph.input, *network.graph.output],
    )
    return helper.make_model(
        graph, opset_imports=network.opset_import, ir_version=network.ir_version, producer_name="spectro_hf"
    )


def _trimmed(g: Graph, samples: str, margin: int) -> str:
    level = g.Abs(samples)
    sounding = g.Cast(g.GreaterOrEqual(level, g.Mul(g.ReduceMax(level), TRIM_RATIO)), to=TensorProto.FLOAT)
    first, last = g.ArgMax(sounding), g.ArgMax(sounding, select_last_index=1)
    return g.Slice(samples, g.Max(g.Sub(first, margin), 0), g.Add(last, margin + 1))


def _frames(g: Graph, extractor: SpectrogramFeatureExtractor) -> None:
    """The STFT as two small matrix products (one Cooley-Tukey step): runtimes' own STFT is slow or missing."""
    size, hop = extractor.n_fft, extractor.hop_length
    outer = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
    inner, hops = size // outer, math.ceil(size / hop)
    count = g.Add(g.Div(g.Sub(g.length(PADDED), size), hop), 1)
    needed = g.Unsqueeze(g.Mul(g.Add(count, hops - 1), hop), [0])
    rows = g.Reshape(g.Slice(g.Pad(PADDED, [0, hop]), [0], needed), [-1, hop])
    # A frame is a few consecutive rows of one hop each.
    index = g.Add(g.Unsqueeze(g.Range(0, count, 1), [1]), np.arange(hops))
    frames = g.Slice(g.Reshape(g.Gather(rows, index), [-1, hops * hop]), [0], [size], [1])

    # Sample n is inner * a + b. Of the bins k = c + outer * d, those with c above half mirror the others.
    a, c, b = np.arange(outer), np.arange(outer // 2 + 1), np.arange(inner)
    first = np.exp(-2j * np.pi * np.outer(c, a) / outer)
    bins = c[:, None] + outer * b
    second = np.exp(-2j * np.pi * b[None, :, None] * bins[:, None, :] / size)
    first_real = np.stack([first.real, first.imag], axis=1).reshape(-1, outer)
    second_real = np.block([[second.real, second.imag], [-second.imag, second.real]])
    folded = np.minimum(bins, size - bins).ravel()
    filters = extractor.filters.numpy()[folded] / np.bincount(folded)[folded, None]

    planes = []
    for length in extractor.win_lengths:
        tapered = g.Reshape(g.Mul(frames, taper(length, n_fft=size).numpy()), [-1, outer, inner])
        half_done = g.Reshape(g.MatMul(first_real, tapered), [-1, len(c), 2 * inner])
        spectrum = g.MatMul(g.Transpose(half_done, perm=[1, 0, 2]), second_real)
        squares = g.Mul(spectrum, spectrum)
        power = g.Add(g.Slice(squares, [0], [inner], [2]), g.Slice(squares, [inner], [2 * inner], [2]))
        power = g.Reshape(g.Transpose(power, perm=[1, 0, 2]), [-1, len(folded)])
        planes.append(g.Unsqueeze(g.MatMul(power, filters), [1]))
    g.Mul(g.Log(g.Add(g.Concat(*planes, axis=1), SILENCE_POWER)), 10 / math.log(10), output=FRAMES)


def _used_part(g: Graph, silent_db: float) -> str:
    power = g.ReduceSum(g.Exp(g.Mul(FRAMES, math.log(10) / 10)), [1, 2], keepdims=0)
    audible = g.Cast(g.Greater(power, 10 ** (silent_db / 10)), to=TensorProto.FLOAT)
    return g.Slice(FRAMES, g.ArgMax(audible), g.Add(g.ArgMax(audible, select_last_index=1), 1))


def _windows(g: Graph, frames: str, width: int, *, loop: bool) -> None:
    if not loop:
        missing = g.Unsqueeze(g.Max(g.Sub(width, g.length(frames)), 0), [0])
        before = g.Div(missing, 2)
        frames = g.Pad(frames, g.Concat(before, [0, 0], g.Sub(missing, before), [0, 0], axis=0), SILENCE_DB)
    length = g.length(frames)
    spare = g.Max(g.Sub(length, width), 0)
    gaps = g.Div(g.Add(g.Mul(spare, 2), width - 1), width)
    starts = g.Div(g.Mul(g.Range(0, g.Add(gaps, 1), 1), spare), g.Max(gaps, 1))
    g.Gather(frames, g.Mod(g.Add(g.Unsqueeze(starts, [1]), np.arange(width)), length), output=WINDOWS)
