"""Runs benchmarks, and writes their tables into docs/performance.md.

    python3 tests/baselines/update_docs.py BUILD_FOLDER [TABLE...]

Without names, it writes every table that this machine can measure. BUILD_FOLDER holds a Release
build with FPGEN_PYTHON. cpu_gemm and cpu_offsets need GGML_LIB, the folder of a libggml-cpu.so that
was built for this machine. The quality tables also need NEWS_TEXT, a file that the page names. A
benchmark that fails or finds a wrong result leaves its table as it was.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs/performance.md"


# Each model, its windows of the two texts, and its rows.
FP4 = "nearest:nvfp4 calibrated:nvfp4"
MX = "nearest:mxfp4 calibrated:mxfp4"
QUALITY = {
    "quality_135m": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        f"16 4 {FP4} ggml:iq4_nl bits:4.5 {MX}",
    ),
    "quality_360m": ("HuggingFaceTB/SmolLM2-360M-Instruct", f"4 4 {FP4} ggml:iq4_nl bits:4.5"),
    "quality_gpt2": (
        "openai-community/gpt2",
        f"8 4 {FP4} ggml:iq4_nl ggml:q4_K bits:4.5 {MX} ggml:q3_K ggml:iq3_s bits:3.5",
    ),
}


class Benchmark(NamedTuple):
    script: str
    arguments: list[str]
    needs: str | None = None  # "a GPU", "GGML_LIB", or "NEWS_TEXT" as well as that
    threads: int | None = None


def benchmarks(build: Path) -> dict[str, Benchmark]:
    fpgen, lib = str(build / "bin/fpgen"), str(build / "lib")
    ggml = os.environ.get("GGML_LIB", "")
    news = os.environ.get("NEWS_TEXT", "")
    return {
        "gpu_casts": Benchmark("command_speed.py", [fpgen, "gpu_casts"], "a GPU"),
        "gpu_gemm": Benchmark("command_speed.py", [fpgen, "gpu_gemm"], "a GPU"),
        "gpu_experts": Benchmark("experts_speed.py", ["--device", "cuda"], "a GPU"),
        "gpu_training": Benchmark("training_speed.py", [str(build / "bin/train_mlp")], "a GPU"),
        "cpu_casts": Benchmark("command_speed.py", [fpgen, "cpu_casts"]),
        "cpu_casts_in_cache": Benchmark("cpu_speed.py", [lib]),
        "cpu_quantisers": Benchmark("quantise_speed.py", [lib, ggml], "GGML_LIB", threads=1),
        "cpu_gemm": Benchmark("gemm_speed.py", [lib, ggml], "GGML_LIB", threads=1),
        "cpu_offsets": Benchmark("offset_speed.py", [lib, ggml], "GGML_LIB", threads=1),
        "cpu_experts": Benchmark("experts_speed.py", ["--device", "cpu"]),
        "generation": Benchmark("example_tables.py", ["generate", "--turns", "5"]),
        "perplexity": Benchmark("example_tables.py", ["perplexity"]),
        **{
            table: Benchmark("model_quality.py", [ggml, model, news, *rest.split()], "NEWS_TEXT", 1)
            for table, (model, rest) in QUALITY.items()
        },
        "convert": Benchmark("convert_speed.py", [fpgen, tempfile.gettempdir()]),
        "python": Benchmark("python_speed.py", []),
    }


def output_of(command: list[str], **settings: str) -> str:
    """Shows the output as it comes, since a benchmark takes minutes."""
    lines = []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | settings
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed, so its table is unchanged")
    return "".join(lines)


def machines(build: Path) -> tuple[str, str | None]:
    """The CPU and any GPU, in words."""
    doctor = subprocess.run([build / "bin/fpgen", "doctor"], stdout=subprocess.PIPE, text=True)
    found = dict(re.findall(r"^(\S+) +(.*)", doctor.stdout, re.MULTILINE))
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']})"
    has_gpu = re.match(r"sm_|compute_", found.get("target", ""))
    return f"{name}: {found['CPU']}", found["GPU"] if has_gpu else None


def replace_table(name: str, table: str, machine: str) -> None:
    rows = "".join(line for line in table.splitlines(keepends=True) if line.startswith("|"))
    start, end = f"<!-- table: {name} -->\n", "<!-- end of table -->"
    before, after = PAGE.read_text().split(start)
    text = f"\n{rows}\nMeasured on {machine}.\n"
    PAGE.write_text(before + start + text + after[after.index(end) :])


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build, names = Path(sys.argv[1]).absolute(), sys.argv[2:]
    known = benchmarks(build)
    if set(names) - set(known):
        sys.exit(f"The tables are: {' '.join(known)}")
    cpu, gpu = machines(build)
    has = {None: True, "a GPU": bool(gpu), "GGML_LIB": "GGML_LIB" in os.environ}
    has["NEWS_TEXT"] = has["GGML_LIB"] and "NEWS_TEXT" in os.environ
    for name in names or known:
        benchmark = known[name]
        if not has[benchmark.needs]:
            print(f"{name} is unchanged, since it needs {benchmark.needs}")
            continue
        settings = {"PYTHONPATH": str(build / "package")}
        if benchmark.threads:
            threads = str(benchmark.threads)
            settings |= {"FPGEN_THREADS": threads, "OPENBLAS_NUM_THREADS": threads}
            settings["OMP_NUM_THREADS"] = threads
        command = [sys.executable, str(HERE / benchmark.script), *benchmark.arguments]
        machine = gpu if gpu and benchmark.needs == "a GPU" else cpu
        replace_table(name, output_of(command, **settings), machine)


if __name__ == "__main__":
    main()
