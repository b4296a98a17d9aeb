# shellcheck shell=bash disable=SC2154  # Follows common.sh.
# kubectl and Helm, tied to the benchmark's cluster and namespace.
namespace=sinkd-bench
# shellcheck disable=SC2034
monitor=deployment/sinkd-bench-monitor

connect() {
  aws eks update-kubeconfig --region "$region" --name "$cluster" --kubeconfig "$KUBECONFIG" --alias "$cluster" >/dev/null ||
    fail "can't find cluster $cluster in $region; check your AWS login, or run bench/eks/create"
}

# With the context named, these fail if `connect` has not run.
kube() { kubectl --context "$cluster" --namespace "$namespace" "$@"; }
releases() { helm --kube-context "$cluster" --namespace "$namespace" "$@"; }

# Sets `chart` to Helm's arguments for the pushed image and the user's account.
choose_chart() {
  local account=${SINKD_ACCOUNT:-$here/account.yaml} repository digest
  [[ -f $account ]] || fail "$account is missing; copy bench/eks/account.example.yaml there and fill it in"
  # By digest, so that a push during a run can't give its workers different builds.
  if ! repository=$(image_repository) || ! digest=$(aws ecr describe-images --region "$region" \
    --repository-name "$cluster" --image-ids imageTag=bench --query 'imageDetails[0].imageDigest' --output text); then
    fail "can't find the image in ECR; run bench/eks/push"
  fi
  # Packaged once, or Helm would report the chart's links at every call.
  helm package "$here/../../helm" --destination "$scratch" >"$scratch/package.log" 2>&1 || fail "$(cat "$scratch/package.log")"
  cp "$account" "$scratch/account.yaml"
  # shellcheck disable=SC2034
  chart=("$scratch"/sinkd-*.tgz --values "$here/values.yaml" --values "$scratch/account.yaml"
    --set-string "image.repository=$repository,image.tag=bench@$digest")
}
