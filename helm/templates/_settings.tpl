{{/* sink.toml: the user's config, and what follows from the pod. */}}
{{- define "sinkd.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $derived := dict "buffer" (dict "memory" (include "sinkd.memoryBudget" .)) -}}
{{- if .Values.staticMembership -}}
  {{- $_ := set $derived "kafka" (dict "client" (dict "group.instance.id" "${env:POD_NAMESPACE}.${env:POD_NAME}")) -}}
{{- end -}}
{{- include "sinkd.toml.table" (dict "table" (mergeOverwrite $config $derived) "prefix" "") -}}
{{- end -}}

{{/* A Kubernetes quantity or one of sinkd's sizes, in bytes; nothing if it is neither. */}}
{{- define "sinkd.bytes" -}}
{{- $text := kindIs "string" . | ternary . (toJson .) | nospace | lower | trimSuffix "b" -}}
{{- $number := regexFind "^[0-9]+(\\.[0-9]+)?" $text -}}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 -}}
{{- with and $number (get $units (trimPrefix $number $text)) -}}
  {{- mulf $number . | int64 -}}
{{- end -}}
{{- end -}}

{{/*
Resident memory stays within 1.25 times the budget, which allows 80% of the limit. 75% leaves room
for socket buffers, which the limit counts too.
*/}}
{{- define "sinkd.memoryBudget" -}}
{{- $written := .Values.resources.limits.memory -}}
{{- $limit := include "sinkd.bytes" $written | int64 -}}
{{- if or (lt $limit 100663296) (hasSuffix "m" (toString $written)) -}}
  {{- fail (printf "resources.limits.memory is %v; give it at least 96Mi, written like 512Mi or 2Gi" $written) -}}
{{- end -}}
{{- with dig "buffer" "memory" "" .Values.config -}}
  {{- $budget := include "sinkd.bytes" . | int64 -}}
  {{- if or (not $budget) (gt (mul $budget 5) (mul $limit 4)) -}}
    {{- fail (printf "config.buffer.memory (%v) must be a size within 80%% of resources.limits.memory (%v); or leave it out" . $written) -}}
  {{- end -}}
  {{- kindIs "string" . | ternary . (toString $budget) -}}
{{- else -}}
  {{- div (div (mul $limit 3) 4) 1048576 }}MiB
{{- end -}}
{{- end -}}

{{/* A stop takes up to the drain and 5 seconds. */}}
{{- define "sinkd.gracePeriod" -}}
{{- $written := dig "kafka" "drain_timeout" "10s" .Values.config -}}
{{- $text := $written | nospace | lower -}}
{{- $part := "[0-9]+(\\.[0-9]+)?(ms|s(ec(ond)?s?)?|m(in(ute)?s?)?|h(ours?|rs?)?)" -}}
{{- if not (regexMatch (printf "^(%s)+$" $part) $text) -}}
  {{- fail (printf "config.kafka.drain_timeout is %q; the grace period follows from it, so write it like \"45s\" or \"2m\"" $written) -}}
{{- end -}}
{{- $seconds := 0.0 -}}
{{- range regexFindAll $part $text -1 -}}
  {{- $unit := regexFind "ms|[smh]" . | get (dict "ms" 0.001 "s" 1 "m" 60 "h" 3600) -}}
  {{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) $unit) -}}
{{- end -}}
{{- $stop := add (ceil $seconds) 5 -}}
{{- $grace := .Values.terminationGracePeriodSeconds | default (add $stop 5) | int64 -}}
{{- if le $grace $stop -}}
  {{- fail (printf "terminationGracePeriodSeconds (%d) must be over the %d seconds that a stop can take with config.kafka.drain_timeout at %s" $grace $stop $written) -}}
{{- end -}}
{{- $grace -}}
{{- end -}}

{{/* Assignors with the same name here can share a group. */}}
{{- define "sinkd.assignor" -}}
{{ dig "kafka" "assignor" "cooperative" .Values.config | trim | lower | replace "sticky" "cooperative" }}
{{- end -}}
