"""Fits a table to a model's weights, by Lloyd's algorithm with importance weights.

Each iteration searches for every block's scale, and then moves each value of the table to the
weighted mean of the elements that round to it. Scales have a sign, so a block's largest element can
always go to the same end of the table. The other end moves inward, and the table becomes lopsided.
"""

from typing import NamedTuple

import torch

from fpgen._casts import choose_scales, decode
from fpgen._core._format import Format

BLOCK = 32  # a table that is fitted at this length loses at most 3% at 16 and 64
_ITERATIONS = 24
_SETTLED = 0.05  # the iterations end if no value moves by this much
_MAX_IMPORTANCE = 100  # times the median, so that a few massive activations do not shape the table
_MAX_VALUE = 127  # int8 dot products, and bf16 and fp16 tensor cores, all hold such integers


class Blocks(NamedTuple):
    values: torch.Tensor  # blocks x BLOCK
    importance: torch.Tensor  # the same shape


def sample_blocks(rows: torch.Tensor, importance: torch.Tensor, count: int) -> Blocks:
    """Takes blocks from rows of the same magnitude. `importance` has a number for each column."""
    importance = (importance / importance.median()).nan_to_num(0).clamp(max=_MAX_IMPORTANCE)
    padding = 0, -rows.shape[1] % BLOCK
    values, weights = (
        torch.nn.functional.pad(each, padding).reshape(-1, BLOCK)
        for each in (rows, (importance / importance.mean()).nan_to_num(1).expand_as(rows))
    )
    generator = torch.Generator().manual_seed(0)
    taken = torch.randperm(len(values), generator=generator, device="cpu")[:count]
    return Blocks(values[taken], weights[taken])


def _first_table(length: int) -> torch.Tensor:
    """Two's complement, drawn toward zero as IQ4_NL is. The shortest tables do without a zero."""
    step = 2 / length if length > 4 else 1.75 / (length - 1)
    even = torch.arange(length, dtype=torch.float64, device="cpu") * step - 1
    return _MAX_VALUE * even * (0.6 + 0.4 * even**2)


def _improved(table: torch.Tensor, blocks: Blocks) -> torch.Tensor:
    element = {"kind": "table", "values": table}
    format = Format(kind="scaled", element=element, scale="bf16", signed_scale=True, block=BLOCK)
    # With all the blocks in one row, each element is a column, and so has its own importance.
    found = choose_scales(
        blocks.values.view(1, -1),
        format,
        scale_rule="search",
        importance=blocks.importance.view(-1),
    )
    scales = decode(found.blocks).view(-1, 1).double()
    elements = (blocks.values / scales).view(-1)
    weights = (blocks.importance * scales**2).view(-1)
    codes = torch.bucketize(elements, (table[1:] + table[:-1]) / 2)
    totals = codes.bincount(weights, len(table))
    means = codes.bincount(weights * elements, len(table)) / totals
    means = torch.where((totals > 0) & (table != 0), means, table)  # pruned weights stay zero
    return _spaced(means * _MAX_VALUE / means.abs().max())


def _spaced(table: torch.Tensor) -> torch.Tensor:
    """Keeps values at least 1 apart, so that they round to different integers. A zero stays."""
    steps = torch.arange(len(table), device="cpu") - len(table) // 2
    lower, upper = (table - steps).chunk(2)
    least, most = len(lower) - _MAX_VALUE, _MAX_VALUE - len(upper) + 1
    upper = upper.clamp(least, most).cummax(0).values
    lower = lower.clamp(least, float(upper[0])).cummax(0).values
    return torch.cat([lower, upper]) + steps


def fit_table(samples: list[Blocks], width: int) -> list[int]:
    """Returns 2^width ascending integers."""
    values, importance = (torch.cat(each) for each in zip(*samples, strict=True))
    is_used = values.any(1)
    table = _first_table(2**width)
    for _ in range(_ITERATIONS if is_used.any() else 0):
        table, previous = _improved(table, Blocks(values[is_used], importance[is_used])), table
        if (table - previous).abs().max() < _SETTLED:
            break
    return [int(value) for value in (table + 0.5).floor()]
