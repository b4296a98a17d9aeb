{{/* What the pods of the sink, the workers and the monitor have in common. */}}
{{- define "sinkd.pod" -}}
# A Service called sinkd-kafka would set variables that look like misspelt settings.
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
volumes:
  - name: config
    configMap: {name: {{ include "sinkd.fullname" . }}}
  {{- range $index, $name := .Values.secrets }}
  - name: secret-{{ $index }}
    secret: {secretName: {{ quote $name }}, defaultMode: 0440}
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "sinkd.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
env:
  - {name: SINKD_LOG_FORMAT, value: {{ .Values.log.format }}}
  - {name: SINKD_LOG_LEVEL, value: {{ .Values.log.level }}}
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.envFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
# The log's last lines say which setting is wrong.
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: config, mountPath: /etc/sinkd, readOnly: true}
  {{- range $index, $name := .Values.secrets }}
  - {name: secret-{{ $index }}, mountPath: {{ print "/secrets/" $name | quote }}, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "sinkd.podMetadata" -}}
labels:
  {{- merge (include "sinkd.selectorLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 2 }}
annotations:
  {{- merge (dict "checksum/config" (include "sinkd.config" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 2 }}
{{- end -}}

{{/* Takes a list. The kubelet would expand $(NAME) and halve $$, and Snowflake's names can hold both. */}}
{{- define "sinkd.args" -}}
args: {{ toJson . | replace "$" "$$" }}
{{- end -}}
