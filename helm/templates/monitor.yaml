{{- if .Values.monitor.enabled }}
{{- $settings := .Values.monitor }}
{{- $scope := merge (dict "component" "monitor" "suffix" "-monitor") . }}
{{- $args := list "monitor" "--config=/etc/sinkd/sink.toml" "--kubernetes" (print "--namespace=" .Release.Namespace) }}
{{- with $settings.windowSeconds }}
  {{- $args = append $args (print "--window-seconds=" (int64 .)) }}
{{- end }}
{{- with $settings.latencyTable }}
  {{- $args = append $args (print "--latency-table=" .) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sinkd.metadata" $scope | nindent 2 }}
spec:
  replicas: 1
  # It exits at its start if it can't write the table, which must not pass for a rollout.
  minReadySeconds: 10
  # Two at once would both write each window.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "sinkd.selectorLabels" $scope | nindent 6 }}
  template:
    metadata:
      {{- include "sinkd.podMetadata" $scope | nindent 6 }}
    spec:
      serviceAccountName: {{ include "sinkd.fullname" . }}-monitor
      # It writes the open windows and samples their latency before it ends.
      terminationGracePeriodSeconds: 60
      {{- include "sinkd.pod" . | nindent 6 }}
      {{- pick $settings "nodeSelector" "tolerations" | toYaml | nindent 6 }}
      containers:
        - name: monitor
          {{- include "sinkd.container" . | nindent 10 }}
          {{- include "sinkd.args" (concat $args ($settings.extraArgs | default list)) | nindent 10 }}
          resources:
            {{- toYaml $settings.resources | nindent 12 }}
{{- end }}
