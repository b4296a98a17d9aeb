# shellcheck shell=bash disable=SC2154  # Follows common.sh and kubernetes.sh.
# The `workers` node group.

# shellcheck disable=SC2034
workers_max=455
nodes_max=$(sed -n '/- name: workers/,$s/^ *maxSize: *\([0-9]*\).*/\1/p' "$here/cluster.yaml" | head -1)
group=(--region "$region" --cluster-name "$cluster" --nodegroup-name workers)

# Reads a Job as the API server returns it. Of an m7g.8xlarge's 32 vCPUs, 128 GiB and 234 pods,
# the kubelet and the DaemonSets leave at least 31.5, 115 and 220.
nodes_for_job() {
  jq '
    def amount: capture("^(?<number>[0-9.]+)(?<unit>.*)") | (.number | tonumber)
      * {m: 0.001, "": 1, k: 1e3, M: 1e6, G: 1e9, Ki: 1024, Mi: 1048576, Gi: 1073741824}[.unit];
    (.spec.template.spec.containers[0].resources | {cpu: "1m", memory: "1"} + .limits + .requests) as $pod
    | ([31.5 / ($pod.cpu | amount), 115 * 1073741824 / ($pod.memory | amount), 220] | min | floor) as $each
    | if $each < 1 then error("loadgen.resources asks for more than a node has") else . end
    | .spec.parallelism / $each | ceil'
}

scale_to() { eksctl scale nodegroup --region "$region" --cluster "$cluster" --name workers --nodes "$1"; }

# nodes_are COUNT: that many are ready for pods, or for 0, none is left.
nodes_are() {
  kube get nodes --selector sinkd/role=worker --request-timeout 30s --output json | jq --exit-status --argjson count "$1" '
    if $count == 0 then .items == [] else
      [.items[] | select(.spec.unschedulable | not) | .status.conditions[]? | select(.type == "Ready" and .status == "True")]
      | length >= $count
    end' >/dev/null
}

scale_to_zero() {
  local accepted desired
  for _ in 1 2 3 4; do
    accepted=true
    scale_to 0 || accepted=false
    # EKS refuses a change while another is in progress, and until that ends may still show the old size.
    aws eks wait nodegroup-active "${group[@]}" || true
    $accepted || continue
    desired=$(aws eks describe-nodegroup "${group[@]}" --query nodegroup.scalingConfig.desiredSize --output text) || continue
    [[ $desired != 0 ]] || return 0
  done
  return 1
}
