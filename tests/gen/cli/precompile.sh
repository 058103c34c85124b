#!/usr/bin/env bash
# After `fpgen precompile`, a program compiles nothing, whatever its shapes. Runs on the emulator.
#
#     precompile.sh FPGEN PROGRAM FORMAT
set -euo pipefail
fpgen=$(realpath "$1")
program=$(realpath "$2")
format=$3
# shellcheck source=tests/support/scratch.sh
. "$(dirname "$0")/../../support/scratch.sh"
export FPGEN_CACHE_DIR=$scratch/cache

# Expects an exit status and a part of the message.
refuses() {
    local status=0
    "$fpgen" precompile "${@:3}" 2>"$scratch/error" || status=$?
    [[ $status == "$1" ]] && grep -qF -- "$2" "$scratch/error" && return
    echo "precompile ${*:3}: status $status, $(<"$scratch/error")"
    return 1
}

refuses 2 'name the architecture' e3m2
refuses 2 'at least one format' --arch sm_90
refuses 2 "unknown architecture 'sm_9'; use one of sm_75, sm_80" --arch sm_9 e3m2
refuses 2 '--layout takes one of nt, nn, tn, tt' --arch sm_90 --layout x e3m2
refuses 1 'bf61' --arch sm_90 --output bf61 e3m2
touch "$scratch/file"
FPGEN_CACHE_DIR=$scratch/file/cache refuses 1 'could not cache' --arch sm_90 e3m2
FPGEN_CACHE_MIB=1G refuses 1 "FPGEN_CACHE_MIB is \`1G\`" --arch sm_90 e3m2

FPGEN_EMULATOR_ARCH=0 "$fpgen" precompile --arch sm_90a "$format" --activations fp16 --output fp16 --json |
    python3 -c 'import json, os, sys
assert json.load(sys.stdin) == {
    "architecture": "sm_90", "cache": os.environ["FPGEN_CACHE_DIR"], "formats": sys.argv[1:]}' "$format"
FPGEN_LOG=1 "$program" "$format" 2>"$scratch/log" || { cat "$scratch/log" && exit 1; }
grep -q "read $FPGEN_CACHE_DIR" "$scratch/log"
if grep 'compiled a kernel' "$scratch/log"; then
    exit 1
fi
