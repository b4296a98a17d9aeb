{{- if .Values.loadgen.enabled }}
{{- $component := .Values.loadgen.preflight | ternary "preflight" "loadgen" }}
{{- $scope := merge (dict "component" $component) . }}
{{- $spec := include "sinkd.loadgen.spec" $scope }}
{{- /* A Job can't be changed, so another spec gets another name. With an index, it has to fit a host name. */}}
{{- $name := printf "%s-%s-%s" (include "sinkd.fullname" . | trunc 38) $component (sha256sum $spec | trunc 8) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- set (include "sinkd.metadata" $scope | fromYaml) "name" $name | toYaml | nindent 2 }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}
