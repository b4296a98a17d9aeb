{{- define "sinkd.loadgen.args" -}}
{{- $settings := .Values.loadgen -}}
{{- $args := list ($settings.preflight | ternary "check" "loadgen") "--config=/etc/sinkd/sink.toml" -}}
{{- if eq $settings.to "snowflake" -}}
  {{- $args = append $args (print "--pipe-name=" ($settings.pipeName | default "RESORT_SALES_PIPE")) -}}
{{- else if $settings.pipeName -}}
  {{- fail "loadgen.pipeName is for loadgen.to=snowflake; through Kafka, the sink's routes choose the pipe" -}}
{{- end -}}
{{- if not $settings.preflight -}}
  {{- $args = concat $args (list
    (print "--to=" $settings.to)
    (print "--run-id=" (required "set loadgen.runId, which all the workers of a run share" $settings.runId))
    (print "--workers=" (int64 $settings.workers))
    (print "--duration-seconds=" (int64 $settings.durationSeconds))) -}}
  {{- with $settings.targetBps -}}
    {{- $args = append $args (print "--target-bps=" (kindIs "string" . | ternary . (int64 .))) -}}
  {{- end -}}
  {{- $args = concat $args ($settings.extraArgs | default list) -}}
{{- end -}}
{{- include "sinkd.args" $args -}}
{{- end -}}

{{/* The Job's spec, for the workers or their preflight. */}}
{{- define "sinkd.loadgen.spec" -}}
{{- $settings := .Values.loadgen -}}
{{- $pods := $settings.preflight | ternary 1 (int $settings.workers) -}}
completionMode: Indexed
completions: {{ $pods }}
parallelism: {{ $pods }}
# A second try would repeat a worker's ids and outlast the run. The other workers carry on.
backoffLimitPerIndex: 0
activeDeadlineSeconds: {{ add $settings.slackSeconds ($settings.preflight | ternary 0 $settings.durationSeconds) }}
ttlSecondsAfterFinished: {{ int64 $settings.keepSeconds }}
template:
  metadata:
    {{- include "sinkd.podMetadata" . | nindent 4 }}
  spec:
    restartPolicy: Never
    serviceAccountName: {{ .Values.serviceAccount.existing | default (include "sinkd.fullname" .) | quote }}
    automountServiceAccountToken: false
    # A worker waits up to 20 seconds for Snowflake before its summary.
    terminationGracePeriodSeconds: {{ max 30 (include "sinkd.gracePeriod" .) }}
    {{- include "sinkd.pod" . | nindent 4 }}
    {{- if not $settings.preflight }}
    {{- pick $settings "nodeSelector" "tolerations" | toYaml | nindent 4 }}
    {{- end }}
    containers:
      - name: {{ .component }}
        {{- include "sinkd.container" . | nindent 8 }}
        {{- include "sinkd.loadgen.args" . | nindent 8 }}
        resources:
          {{- if $settings.preflight }}
          requests: {cpu: 100m}
          limits: {memory: 256Mi}
          {{- else }}
          {{- toYaml $settings.resources | nindent 10 }}
          {{- end }}
{{- end -}}
