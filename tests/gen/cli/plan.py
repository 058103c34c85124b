"""Tests `fpgen plan` for absent GPUs, with every CUDA library hidden.

Usage: plan.py FPGEN
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

FPGEN = sys.argv.pop(1)
ARCHITECTURES = ["sm_80", "sm_89", "sm_90a", "sm_100", "sm_120"]


class Plan(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        for library in [
            "cuda.so.1",
            *(f"{n}.so.{v}" for n in ["nvrtc", "cublasLt"] for v in [12, 13]),
        ]:
            (self.folder / f"lib{library}").touch()

    def run_plan(self, words: str, **variables: str) -> subprocess.CompletedProcess[str]:
        hidden = {
            "LD_LIBRARY_PATH": str(self.folder),
            "FPGEN_CACHE_DIR": str(self.folder / "cache"),
        }
        command = [FPGEN, "plan", *words.split()]
        environment = os.environ | hidden | variables
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    def plan(self, words: str, **variables: str) -> Any:
        result = self.run_plan(words + " --json", **variables)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return json.loads(result.stdout)

    def test_the_choice_is_the_best_candidate_and_fits_the_workspace(self) -> None:
        for architecture in ARCHITECTURES:
            for formats in ["bf16 bf16", "fp16 e3m2 --prepacked", "fp8_group fp8_block"]:
                for m in [1, 300, 4096]:
                    plan = self.plan(f"{formats} --arch {architecture} --shape {m},4096,2048")
                    best = plan["candidates"][0]
                    ranks = [(c["last_resort"], c["estimate_us"]) for c in plan["candidates"]]
                    self.assertEqual(ranks, sorted(ranks))
                    self.assertEqual((plan["kernel"], plan["mma"]), (best["kernel"], best["mma"]))
                    self.assertGreaterEqual(plan["workspace_bytes"], best["workspace_bytes"])
                    self.assertIn(plan["kernel"], plan["reason"])
                    self.assertFalse(plan["tuned"])
        self.assertFalse((self.folder / "cache").exists())

    def test_the_architecture_decides_the_mma_type(self) -> None:
        for architecture, mma in [("sm_80", "fp16"), ("sm_89", "e4m3"), ("sm_100", "e4m3")]:
            plan = self.plan(f"e4m3 e4m3 --arch {architecture} --shape 4096,4096,4096")
            self.assertEqual(plan["mma"], mma)

    def test_each_option_reaches_the_planner(self) -> None:
        fp8 = "e4m3 e4m3 --arch sm_90 --shape 4096,4096,4096"
        self.assertEqual(self.plan(f"{fp8} --route vendor")["kernel"], "cuBLASLt")
        self.assertEqual(self.plan(f"{fp8} --accumulation exact")["mma"], "fp16")
        self.assertFalse(self.plan(f"{fp8} --route vendor")["separate_epilogue"])
        self.assertTrue(self.plan(f"{fp8} --route vendor --output e3m2")["separate_epilogue"])
        self.assertTrue(self.plan(f"{fp8} --route vendor --bias f32")["separate_epilogue"])
        for plan in [
            self.plan(f"{fp8} --route generated"),
            self.plan(f"{fp8} --groups 8"),
            self.plan(f"{fp8} --batch-invariant"),
            self.plan(fp8, FPGEN_BATCH_INVARIANT="1"),
            self.plan(fp8, FPGEN_ROUTE="generated"),
        ]:
            self.assertNotIn("cuBLASLt", [candidate["kernel"] for candidate in plan["candidates"]])
        layer = "--arch sm_80 --shape 1,4096,4096 --prepacked"
        self.assertIn("prepacked", self.plan(f"fp16 e2m1 {layer}")["kernel"])
        self.assertFalse(self.plan(f"f32 f32 {layer}")["prepacked"])
        self.assertEqual(self.plan(f"f32 f32 {layer} --may-round")["mma"], "bf16")

    # Were K split to keep int32 from overflowing, the cuts would depend on the tile's place.
    def test_large_experts_are_not_all_copied(self) -> None:
        """The second shape is DeepSeek-V3's, whose experts take 15 GB in bf16."""
        experts = "bf16 mxfp4 --arch sm_90 --groups 256 --shape 131072"
        self.assertEqual(self.plan(f"{experts},768,2048")["workspace_bytes"] >> 20, 768)
        self.assertLess(self.plan(f"{experts},4096,7168")["workspace_bytes"], 2**26)
        for candidate in self.plan(f"{experts},768,2048 --prepacked")["candidates"]:
            self.assertTrue(candidate["last_resort"] or "prepacked" in candidate["kernel"])

    def test_a_batch_invariant_plan_never_splits_k(self) -> None:
        for k in [130944, 131072, 300000]:
            plan = self.plan(f"int8 int8 --arch sm_90 --shape 200,200,{k} --batch-invariant")
            self.assertEqual({candidate["splits"] for candidate in plan["candidates"]}, {1})

    def test_batch_invariant_experts_are_read_in_place(self) -> None:
        experts = "--arch sm_90 --shape 8,4096,7168 --groups 256 --batch-invariant"
        for formats in ["bf16 nvfp4", "e2m1 e2m1", "fp8_group fp8_block"]:
            self.assertLess(self.plan(f"{formats} {experts}")["workspace_bytes"], 1 << 20)

    def test_llamas_layers_keep_an_h100s_sms_busy(self) -> None:
        small = ["6144,4096", "4096,4096", "28672,4096", "4096,14336"]
        large = ["10240,8192", "8192,8192", "57344,8192", "8192,28672"]
        for layer in small + large:
            for weights in ["mxfp4", "nvfp4", "int4_group"]:
                for m in [1, 16, 64, 256]:
                    words = f"bf16 {weights} --prepacked --arch sm_90 --shape {m},{layer}"
                    self.assertGreaterEqual(self.plan(words)["blocks"], 128, words)

    def test_offsets_and_signed_scales_reach_the_weight_only_kernels(self) -> None:
        for architecture in ARCHITECTURES:
            for weights in ["q4_0", "q4_1", "q8_0", "iq4_nl", "uint4_group", "ternary"]:
                words = f"bf16 {weights} --prepacked --arch {architecture} --shape 16,4096,4096"
                plan = self.plan(words)
                self.assertIn("for prepacked weights", plan["kernel"], words)
                self.assertEqual((plan["mma"], plan["copies"]), ("bf16", None), words)

    def test_the_reason_is_true(self) -> None:
        for words, phrase in [
            ("bf16 mxfp4 --arch sm_90 --shape 1,8192,8192", "scales applied while decoding"),
            ("bf16 int4_group --arch sm_90 --shape 1,8192,8192", "scales applied at promotion"),
            ("bf16 mxfp4 --arch sm_90 --shape 1,28672,4096", "by Stream-K: it is the fastest."),
            ("bf16 mxfp4 --arch sm_100 --shape 512,8192,8192", "fastest without a decoded copy"),
        ]:
            self.assertIn(phrase, self.plan(f"{words} --prepacked")["reason"])

    def test_a_spec_file_plans_as_its_name_does(self) -> None:
        spec = Path(__file__).parents[3] / "specs" / "e3m2.yaml"
        rest = "--arch sm_89 --shape 8,512,512"
        self.assertEqual(self.plan(f"fp16 {spec} {rest}"), self.plan(f"fp16 e3m2 {rest}"))

    def test_prepacked_weights_have_a_last_resort(self) -> None:
        plan = self.plan("bf16 nf4 --prepacked --route vendor --arch sm_90 --shape 1,64,64")
        self.assertEqual((plan["kernel"], plan["mma"]), ("cuBLASLt", "f32"))
        # wgmma's int32 accumulators could overflow, but mma.sync promotes each k-block.
        plan = self.plan("int8 int4 --prepacked --arch sm_90 --shape 8192,8192,3000000")
        self.assertEqual(plan["kernel"], "mma.sync kernel for prepacked weights")

    def test_bad_input_names_its_cause(self) -> None:
        good = "bf16 bf16 --arch sm_90 --shape 1,64,64"
        shapes = [
            "1,2",
            "1,2,3,4",
            "0,1,1",
            "1,-1,1",
            "1x2x3",
            "1,2,3,",
            "1,1,99999999999999999999",
        ]
        for words, status, cause in [
            ("bf16 --arch sm_90 --shape 1,1,1", 2, "name two formats"),
            ("bf16 bf16 --arch sm_90", 2, "give the GEMM's shape"),
            *((f"{good} --shape {shape}", 2, f"not `{shape}`") for shape in shapes),
            (f"{good} --arch sm_9", 2, "unknown architecture 'sm_9'"),
            (f"{good} --groups 0", 2, "--groups takes a number from 1 to 65536"),
            (f"{good} --output bf61", 1, "bf61"),
            (f"{good} --output mxfp4", 1, "cannot be in a scaled format"),
            (f"{good} --shape 2000000000,2000000000,8", 1, "more than 2^56 elements"),
            (f"{good} --route vendor --batch-invariant", 1, "cannot promise the same bits"),
            (f"{good} --route generated --shape 1,8,2147483647", 1, "K up to 2^31 - 1025"),
            (f"{good} --route vendor --groups 2", 1, "no grouped GEMM"),
            (f"{good} --arch sm_75 --batch-invariant", 1, "needs sm_80"),
            ("bf16 bf16 --shape 1,1,1", 1, "name an architecture"),
        ]:
            result = self.run_plan(words + " --json")
            self.assertEqual(result.returncode, status, words)
            self.assertIn(cause, json.loads(result.stdout)["error"])
        self.assertIn("use 0 or 1", self.run_plan(good, FPGEN_BATCH_INVARIANT="yes").stderr)


unittest.main()
