# shellcheck shell=bash disable=SC2154  # Follows common.sh and kubernetes.sh.
# Following a run's Job to its end.

# Sets `ending` to Complete or Failed.
job_ended() {
  ending=$(kube get jobs --selector "$1" --request-timeout 30s --output json |
    jq --exit-status --raw-output '.items[].status.conditions[]? | select(.status == "True") | .type | select(IN("Complete", "Failed"))')
}

pods_of() { echo "app.kubernetes.io/instance=run,app.kubernetes.io/component=$1"; }

# await_job COMPONENT SECONDS. The logs go with the nodes, so those of a failure are shown now.
await_job() {
  local selector pod ending
  selector=$(pods_of "$1")
  wait_for "the $1 Job" "$2" job_ended "$selector" || return 1
  [[ $ending != Complete ]] || return 0
  kube get jobs --selector "$selector" --request-timeout 30s --output 'jsonpath={.items[*].status.conditions[-1].message}{"\n"}' >&2
  for pod in $(kube get pods --selector "$selector" --field-selector status.phase=Failed --request-timeout 30s --output name |
    sed -n 1,3p); do
    say "--- $pod"
    kube logs "$pod" --tail 20 --request-timeout 30s >&2
  done
  return 1
}

# Sets `windows` to the monitor's last word on each window, and compares them with `acknowledged`.
monitor_has_all() {
  windows=$(kube logs "$monitor" --since-time "$started" --request-timeout 30s |
    jq --raw-input --null-input --compact-output --arg id "$1" '
      INDEX(inputs | fromjson? | objects | select(.run_id == $id and .window_start); .window_start)[]') &&
    jq --slurp --exit-status --argjson rows "$acknowledged" '(map(.rows) | add // 0) >= $rows' <<<"$windows" >/dev/null
}

# await_monitor RUN_ID: until it has written every row that the workers' summaries count. Prints its windows.
await_monitor() {
  local started acknowledged windows='' status=0
  started=$(kube get jobs --selector "$(pods_of loadgen)" --request-timeout 30s \
    --output 'jsonpath={.items[0].status.startTime}') || return 1
  # A log that can't be read only lowers the number to wait for.
  acknowledged=$({ kube logs --selector "$(pods_of loadgen)" --tail 10 --ignore-errors --request-timeout 10s || true; } |
    jq --raw-input --null-input '[inputs | fromjson? | objects | select(.type == "summary") | .rows] | add // 0') || return 1
  wait_for "the monitor to record all $acknowledged acknowledged rows" 120 monitor_has_all "$1" || status=1
  echo "$windows"
  return "$status"
}
