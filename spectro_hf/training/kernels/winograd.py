"""3 x 3 convolutions by Winograd's minimal filtering (Lavin and Gray, 2016), for CPUs that train in float32.

torch multiplies directly. In tiles of 4 x 4 the same sums take a quarter of the products, and about half the time.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

# With fewer channels, moving the tiles costs more than the products save; with fewer tiles, spreading the kernels does.
FEWEST_CHANNELS, FEWEST_TILES = 48, 32
_POINTS = (0, 1, -1, 0.5, -2)  # Small and of both signs, which keeps rounding errors near 1e-6.


@cache
def _transforms(side: int) -> list[Tensor]:
    """Toom-Cook's matrices for flattened squares: those of an output tile, of a kernel and of an input tile."""
    points = torch.tensor(_POINTS[: side + 1], dtype=torch.float64)

    def values_at_points(terms: int) -> Tensor:
        return torch.cat([points[:, None] ** torch.arange(terms), torch.eye(terms)[-1:]])  # The last is at infinity.

    lines = (values_at_points(side), values_at_points(3), values_at_points(side + 2).inverse().T.contiguous())
    return [torch.kron(line, line).float() for line in lines]


def _tiles(image: Tensor, side: int, margin: int) -> Tensor:
    """(places in a tile, tiles x channels), with tiles that reach `margin` into their neighbours."""
    rows, columns = image.shape[2:]
    image, edges = image.permute(0, 2, 3, 1), (0, 0, margin, margin + -columns % side, margin, margin + -rows % side)
    size = side + 2 * margin
    tiles = (pad(image, edges) if any(edges) else image).unfold(1, size, side).unfold(2, size, side)
    return tiles.permute(4, 5, 0, 1, 2, 3).reshape(size**2, -1)


def _image(tiles: Tensor, side: int, margin: int, shape: tuple[int, ...]) -> Tensor:
    """The reverse of `_tiles`, with overlaps added up."""
    clips, channels, rows, columns = shape
    size, down, across = side + 2 * margin, math.ceil(rows / side), math.ceil(columns / side)
    grid = tiles.view(size, size, clips, down, across, channels).permute(2, 3, 0, 4, 1, 5)
    if margin:
        parts, grid = grid, grid.new_zeros(clips, down + 1, side, across + 1, side, channels)
        for row, band in enumerate(parts.split(side, 2)):
            for column, part in enumerate(band.split(side, 4)):
                grid[:, row : row + down, : part.shape[2], column : column + across, : part.shape[4]] += part
    image = grid.flatten(3, 4).flatten(1, 2)[:, margin : margin + rows, margin : margin + columns]
    return image.contiguous().permute(0, 3, 1, 2)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, image: Tensor, weight: Tensor, side: int) -> Tensor:
        of_output, of_kernel, of_input = _transforms(side)
        (clips, channels, rows, columns), filters = image.shape, len(weight)
        tiles = (of_input @ _tiles(image, side, 1)).view(len(of_input), -1, channels)
        kernels = of_kernel.expand(filters, -1, -1).bmm(weight.flatten(2).mT).transpose(0, 1)
        context.save_for_backward(tiles, kernels)
        context.side, context.shape = side, image.shape
        output = of_output.T @ tiles.bmm(kernels.mT).flatten(1)
        return _image(output, side, 0, (clips, filters, rows, columns)).detach()  # Views refuse in-place changes.

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (tiles, kernels), side, filters = context.saved_tensors, context.side, gradient.shape[1]
        of_output, of_kernel, of_input = _transforms(side)
        spread = (of_output @ _tiles(gradient, side, 0)).view(len(of_output), -1, filters)
        for_image = for_weight = None
        if context.needs_input_grad[0]:
            for_image = _image(of_input.T @ spread.bmm(kernels).flatten(1), side, 1, context.shape)
        if context.needs_input_grad[1]:
            for_weight = of_kernel.T.expand(filters, -1, -1).bmm(spread.mT.bmm(tiles).transpose(0, 1))
            for_weight = for_weight.mT.unflatten(2, (3, 3))
        return for_image, for_weight, None


def conv2d(image: Tensor, weight: Tensor) -> Tensor | None:
    """Stride 1, padding 1 and no bias. None where torch's own kernel is as fast."""
    clips, _, rows, columns = image.shape
    sides = [side for side in (4, 2) if clips * (rows // side) * (columns // side) >= FEWEST_TILES]
    return _Winograd.apply(image, weight, sides[0]) if sides and min(weight.shape[:2]) >= FEWEST_CHANNELS else None
