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
  kube get jobs --selector "$selector" --output 'jsonpath={.items[*].status.conditions[-1].message}{"\n"}' >&2
  for pod in $(kube get pods --selector "$selector" --field-selector status.phase=Failed --output name | sed -n 1,3p); do
    say "--- $pod"
    kube logs "$pod" --tail 20 >&2
  done
  return 1
}
