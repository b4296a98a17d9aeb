{{- if and .Values.sink.enabled .Values.dashboard.enabled }}
{{- /* Grafana refuses two dashboards with one uid or title, so each release has its own. */}}
{{- $job := include "sinkd.fullname" . }}
{{- $release := print .Release.Namespace "/" $job }}
{{- $uid := print "sinkd-" (sha256sum $release | trunc 16) }}
{{- $dashboard := .Files.Get "files/lag.json" | mustFromJson }}
{{- $_ := set $dashboard "uid" $uid }}
{{- $_ := set $dashboard "title" (print $dashboard.title ": " $release) }}
{{- range $variable := $dashboard.templating.list }}
  {{- with get (dict "namespace" $.Release.Namespace "job" $job) $variable.name }}
    {{- $_ := set $variable "current" (dict "text" . "value" .) }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sinkd.metadata" (merge (dict "suffix" "-dashboard" "labels" .Values.dashboard.labels) .) | nindent 2 }}
data:
  {{ $uid }}.json: {{ toJson $dashboard | quote }}
{{- end }}
