"""The ONNX graph around the network: samples to frames, frames to windows, and window logits to scores.

It restates the front end in operators that every runtime has. Each export is checked against torch.
"""

import math
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..frontends.front_end import FrontEnd
from ..frontends.spectra import SILENCE_POWER, TRIM_RATIO
from ..inference.onnx_engine import FRAMES, PADDED, SCORES
from ..tasks.task import MULTI_LABEL, SINGLE_LABEL, Task

WINDOWS, WINDOW_LOGITS, LOUDNESS = "windows", "window_logits", "window_loudness"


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

    def sounding_part(self, samples: str, *, margin: int) -> str:
        level = self.Abs(samples)
        sounding = self.Cast(
            self.GreaterOrEqual(level, self.Mul(self.ReduceMax(level), TRIM_RATIO)), to=TensorProto.FLOAT
        )
        first, last = self.ArgMax(sounding), self.ArgMax(sounding, select_last_index=1)
        return self.Slice(samples, self.Max(self.Sub(first, margin), 0), self.Add(last, margin + 1))

    def band_decibels(self, samples: str, *, tapers: list[np.ndarray], hop: int, filters: np.ndarray) -> str:
        """The STFT as two small matrix products (one Cooley-Tukey step): runtimes' own STFT is slow or missing."""
        size = len(tapers[0])
        self.Pad(samples, [size // 2] * 2, output=PADDED)
        outer = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
        inner, hops = size // outer, math.ceil(size / hop)
        count = self.Add(self.Div(self.Sub(self.length(PADDED), size), hop), 1)
        needed = self.Unsqueeze(self.Mul(self.Add(count, hops - 1), hop), [0])
        rows = self.Reshape(self.Slice(self.Pad(PADDED, [0, hop]), [0], needed), [-1, hop])
        # A frame is a few consecutive rows of one hop each.
        index = self.Add(self.Unsqueeze(self.Range(0, count, 1), [1]), np.arange(hops))
        frames = self.Slice(self.Reshape(self.Gather(rows, index), [-1, hops * hop]), [0], [size], [1])

        # Sample n is inner * a + b. Of the bins k = c + outer * d, those with c above half mirror the others.
        a, c, b = np.arange(outer), np.arange(outer // 2 + 1), np.arange(inner)
        first = np.exp(-2j * np.pi * np.outer(c, a) / outer)
        bins = c[:, None] + outer * b
        second = np.exp(-2j * np.pi * b[None, :, None] * bins[:, None, :] / size)
        first_real = np.stack([first.real, first.imag], axis=1).reshape(-1, outer)
        second_real = np.block([[second.real, second.imag], [-second.imag, second.real]])
        folded = np.minimum(bins, size - bins).ravel()
        filters = filters[folded] / np.bincount(folded)[folded, None]

        planes = []
        for taper in tapers:
            tapered = self.Reshape(self.Mul(frames, taper), [-1, outer, inner])
            half_done = self.Reshape(self.MatMul(first_real, tapered), [-1, len(c), 2 * inner])
            spectrum = self.MatMul(self.Transpose(half_done, perm=[1, 0, 2]), second_real)
            squares = self.Mul(spectrum, spectrum)
            power = self.Add(self.Slice(squares, [0], [inner], [2]), self.Slice(squares, [inner], [2 * inner], [2]))
            power = self.Reshape(self.Transpose(power, perm=[1, 0, 2]), [-1, len(folded)])
            planes.append(self.Unsqueeze(self.MatMul(power, filters), [1]))
        return self.Mul(
            self.Log(self.Add(self.Concat(*planes, axis=1), SILENCE_POWER)), 10 / math.log(10), output=FRAMES
        )

    def sample_frames(self, samples: str, size: int) -> str:
        self.Pad(samples, self.Concat([0], self.Max(self.Sub(size, self.Shape(samples)), 0), axis=0), output=PADDED)
        whole = self.Slice(PADDED, [0], self.Mul(self.Div(self.Shape(PADDED), size), size))
        return self.Reshape(whole, [-1, 1, size], output=FRAMES)

    def without_silent_ends(self, frames: str, silent_db: float) -> str:
        power = self.ReduceSum(self.Exp(self.Mul(frames, math.log(10) / 10)), [1, 2], keepdims=0)
        audible = self.Cast(self.Greater(power, 10 ** (silent_db / 10)), to=TensorProto.FLOAT)
        return self.Slice(frames, self.ArgMax(audible), self.Add(self.ArgMax(audible, select_last_index=1), 1))


def with_audio_input(network: onnx.ModelProto, front_end: FrontEnd, *, classes: int, task: Task) -> onnx.ModelProto:
    """From a model of `WINDOWS`, one of `samples`, (any length,), to `scores`, (classes,)."""
    g, float32 = Graph(), TensorProto.FLOAT
    _windows(g, front_end.add_onnx_frames(g, "samples"), front_end)
    g.nodes.extend(network.graph.node)
    _POOLED_SCORES[task](g)
    describe = helper.make_tensor_value_info
    inner = [describe(PADDED, float32, ["padded"]), describe(FRAMES, float32, ["frames", *front_end.frame_shape])]
    graph = helper.make_graph(
        g.nodes,
        "spectro_hf",
        [describe("samples", float32, ["samples"])],
        [describe(SCORES, float32, [classes])],
        [*g.constants, *network.graph.initializer],
        value_info=[*inner, *network.graph.input, *network.graph.output],
    )
    return helper.make_model(
        graph, opset_imports=network.opset_import, ir_version=network.ir_version, producer_name="spectro_hf"
    )


def _windows(g: Graph, frames: str, front_end: FrontEnd) -> None:
    width = front_end.num_frames
    if not front_end.loop:
        missing = g.Unsqueeze(g.Max(g.Sub(width, g.length(frames)), 0), [0])
        before = g.Div(missing, 2) if front_end.centres_short_clips else [0]
        frames = g.Pad(frames, g.Concat(before, [0, 0], g.Sub(missing, before), [0, 0], axis=0), front_end.silence)
    length = g.length(frames)
    spare = g.Max(g.Sub(length, width), 0)
    gaps = g.Div(g.Add(g.Mul(spare, 2), width - 1), width)
    starts = g.Div(g.Mul(g.Range(0, g.Add(gaps, 1), 1), spare), g.Max(gaps, 1))
    g.Gather(frames, g.Mod(g.Add(g.Unsqueeze(starts, [1]), np.arange(width)), length), output=WINDOWS)


def _softmax_by_loudness(g: Graph) -> None:
    g.Softmax(g.MatMul(g.Div(LOUDNESS, g.ReduceSum(LOUDNESS)), WINDOW_LOGITS), output=SCORES)


def _sigmoid_of_highest(g: Graph) -> None:
    g.Sigmoid(g.ReduceMax(WINDOW_LOGITS, [0], keepdims=0), output=SCORES)


_POOLED_SCORES = {SINGLE_LABEL: _softmax_by_loudness, MULTI_LABEL: _sigmoid_of_highest}
