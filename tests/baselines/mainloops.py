"""Counts the instructions in the mainloops of the GEMM kernels that the planner picks on an H100.

    python3 tests/baselines/mainloops.py BUILD_FOLDER [--list] [WORD...]

It prints a table, and fails if a kernel misses a target. It needs NVRTC and no GPU, and so shows no
speed. Words keep only the rows that contain them all, and --list prints each loop as well.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from sass import Instruction, disassemble, mainloop
from tables import bold_if, print_heading, print_row

GEMV, WEIGHT_ONLY, DENSE = (
    "weight_only/mma_gemm.cuh",
    "weight_only/wgmma_gemm.cuh",
    "gemm/wgmma_gemm.cuh",
)


class Case(NamedTuple):
    a: str
    b: str
    m: int
    kernel: str  # the header of the kernel that the planner must pick
    limit: int | None = None  # of instructions, in the unit that `count` gives for that kernel

    def __str__(self) -> str:
        return f"{self.a} x {self.b}, M = {self.m}"


CASES = [
    Case("bf16", "mxfp4", 1, GEMV, 410),
    Case("bf16", "nvfp4", 1, GEMV, 440),
    Case("bf16", "int4_group", 1, GEMV, 340),
    Case("bf16", "uint4_group", 1, GEMV, 333),
    Case("bf16", "q4_0", 1, GEMV, 360),
    Case("bf16", "q4_1", 1, GEMV, 386),
    Case("bf16", "int4_group", 512, WEIGHT_ONLY, 27),
    Case("bf16", "uint4_group", 512, WEIGHT_ONLY, 28),
    Case("bf16", "q4_0", 512, WEIGHT_ONLY, 60),
    Case("bf16", "q4_1", 512, WEIGHT_ONLY, 69),
    Case("bf16", "uint4_group", 8192, DENSE, 33),
    Case("fp8_group", "fp8_block", 8192, DENSE, 26),
    Case("bf16", "mxfp4", 32, WEIGHT_ONLY),
    Case("bf16", "mxfp4", 512, WEIGHT_ONLY),
    Case("bf16", "nvfp4", 128, WEIGHT_ONLY),
    Case("bf16", "nf4", 64, WEIGHT_ONLY),
    Case("fp8_group", "int4_group", 128, WEIGHT_ONLY),
    Case("int8_row", "int4_group", 128, WEIGHT_ONLY),
]


class Compiled(NamedTuple):
    kernel: str
    rows: int
    columns: int
    report: str  # from ptxas
    loop: list[Instruction]


def compile_case(build: Path, case: Case) -> Compiled:
    layout = "plain" if case.kernel == DENSE else "prepacked"
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        program = build / "tests/test_instance_planned_cubin"
        command = [str(program), case.a, case.b, str(case.m), layout, cubin.name]
        choice, report = subprocess.check_output(command, text=True).split("\n", 1)
        kernel, rows, columns = choice.split()
        loop = mainloop(disassemble(Path(cubin.name)))
    return Compiled(kernel, int(rows), int(columns), report, loop)


def count(compiled: Compiled) -> tuple[float, str]:
    """The count and its unit. The MMAs that add offsets count as instructions, not as work."""
    if compiled.kernel == GEMV:  # a turn is one k-block of 64 columns by 64 weights
        return len(compiled.loop), "128 weights"
    wgmmas = sum(instruction.is_wgmma for instruction in compiled.loop)
    return len(compiled.loop) / max(wgmmas, 1), "MMA"


def groups_in_flight(loop: list[Instruction]) -> list[int]:
    """The wgmma groups that may be running at each instruction, once the loop is under way."""
    pending, counts = 0, []
    for instruction in 2 * loop:
        counts.append(pending)
        if instruction.is_wgmma and instruction.operands[-1] == "gsb0":  # the group's last
            pending += 1
        elif instruction.opcode.startswith("WARPGROUP.DEPBAR"):
            pending = min(pending, int(instruction.operands[-1], 0))
    return counts[len(loop) :]


def is_serialised(compiled: Compiled) -> bool:
    """Whether ptxas says so, or has put a wait after every wgmma."""
    wgmmas = sum(instruction.is_wgmma for instruction in compiled.loop)
    waits = sum(instruction.opcode.startswith("WARPGROUP.DEPBAR") for instruction in compiled.loop)
    return "serialized" in compiled.report or 0 < wgmmas <= waits


def overlapped_share(loop: list[Instruction]) -> float:
    """Of the instructions that write the registers of weights, the share with a wgmma in flight."""
    firsts = (re.fullmatch(r"R(\d+)", i.operands[1]) for i in loop if i.is_wgmma)
    weights = {f"R{int(first[1]) + i}" for first in firsts if first for i in range(4)}
    overlaps = [
        pending > 0
        for instruction, pending in zip(loop, groups_in_flight(loop), strict=True)
        if instruction.operands[0] in weights and not instruction.is_mma
    ]
    return sum(overlaps) / max(len(overlaps), 1)


def print_case(case: Case, compiled: Compiled) -> bool:
    """Prints the case's row, and returns whether it meets every target."""
    instructions, unit = count(compiled)
    spilled = sum(map(int, re.findall(r"(\d+) bytes (?:spill|stack)", compiled.report)))
    overlap = overlapped_share(compiled.loop) if compiled.kernel == WEIGHT_ONLY else None
    cells = [
        (compiled.kernel != case.kernel, f"`{compiled.kernel}`"),
        (False, f"{compiled.rows} x {compiled.columns}"),
        (instructions > case.limit, f"{instructions:.4g} / {unit}") if case.limit else (False, ""),
        (False, str(case.limit or "")),
        (spilled > 0, str(spilled)),
        (is_serialised(compiled), "yes" if is_serialised(compiled) else "no"),
        (False, "") if overlap is None else (overlap < 1, f"{overlap:.0%}"),
    ]
    print_row(str(case), *(bold_if(*cell) for cell in cells))
    return not any(is_miss for is_miss, _ in cells)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    words = [word for word in sys.argv[2:] if word != "--list"]
    cases = [case for case in CASES if all(word in str(case) for word in words)]
    if not cases:
        sys.exit("No row has those words. The rows are:\n" + "\n".join(map(str, CASES)))
    print_heading(
        *("GEMM", "kernel", "tile", "instructions", "at most"),
        *("bytes spilled", "serialised", "decoding overlapped"),
    )
    missed = []
    for case in cases:
        compiled = compile_case(Path(sys.argv[1]), case)
        if not print_case(case, compiled):
            missed.append(str(case))
        if "--list" in sys.argv:
            print(*(f"    {instruction.text}" for instruction in compiled.loop), sep="\n")
    if missed:
        sys.exit(f"These miss a target: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
