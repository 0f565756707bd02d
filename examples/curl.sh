#!/usr/bin/env bash
# Uploads a log, bounds a sequence as a job and verifies its certificate: `bash curl.sh LOG`.
set -euo pipefail

cautio() {
  # The key goes through a file, where other users cannot see it in the list of processes.
  curl -sS --fail-with-body -H @<(echo "Authorization: Bearer ${CAUTIO_API_KEY:-}") \
    "${CAUTIO_URL:-http://127.0.0.1:8000}/v1/$1" "${@:2}"
}

dataset=$(cautio datasets -F file=@- <"$1" | jq .id)

id=$(jq -n --argjson dataset "$dataset" '{kind: "bounds", request: {
  dataset: $dataset, lipschitz: {dynamics: 0.85, reward: 1.2},
  initial_state: [0.22, 0.27], actions: ["dose", "rest"], upper: true
}}' | cautio jobs -d @- | jq -r .id)

while job=$(cautio "jobs/$id"); jq -e '.status == "queued" or .status == "running"' <<<"$job" >/dev/null; do
  sleep 0.2
done

valid=$(jq --argjson dataset "$dataset" '{dataset: $dataset, certificate: .result.certificate}' <<<"$job" |
  cautio certificates/verify -d @- | jq .valid)
jq -c --argjson valid "$valid" '.result | {lower_bound, upper_bound, valid: $valid}' <<<"$job"
