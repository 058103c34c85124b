#!/usr/bin/env bash
# Runs a GPU test under compute-sanitizer, which some virtual machines do not allow.
#
#     sanitize.sh TOOL PROGRAM [ARGUMENT...]
set -uo pipefail

# This also fills the kernel cache, and passes on the status of a test that skips.
"${@:2}" >/dev/null || exit
if ! sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v compute-sanitizer); then
    echo 'skipped: needs compute-sanitizer'
    exit 77
fi
# The runtime asks the driver about pointers, and some answers are errors.
log=$("$sanitizer" --tool "$1" --error-exitcode 1 --report-api-errors no "${@:2}" 2>&1)
status=$?
echo "$log"
if grep -q 'Device not supported' <<<"$log"; then
    exit 77
fi
exit $status
