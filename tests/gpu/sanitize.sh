#!/usr/bin/env bash
# Runs a GPU test under compute-sanitizer, which some virtual machines do not allow.
#
#     sanitize.sh SANITIZER TOOL PROGRAM [ARGUMENT...]
set -uo pipefail

# This also fills the kernel cache, and passes on the status of a test that skips.
"${@:3}" >/dev/null || exit
# The runtime asks the driver about pointers, and some answers are errors.
log=$("$1" --tool "$2" --error-exitcode 1 --report-api-errors no "${@:3}" 2>&1)
status=$?
echo "$log"
if grep -q 'Device not supported' <<<"$log"; then
    exit 77
fi
exit $status
