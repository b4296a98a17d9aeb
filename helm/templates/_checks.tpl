{{/* Mistakes that neither the schema nor sinkd can see. */}}
{{- define "sinkd.checks" -}}
{{- include "sinkd.checks.settings" (dict "table" .Values.config "path" "config") -}}
{{- include "sinkd.checks.environment" . -}}
{{- include "sinkd.checks.image" . -}}
{{- include "sinkd.checks.destinations" . -}}
{{- if .Values.sink.enabled -}}
  {{- include "sinkd.checks.assignor" . -}}
{{- else if not (or .Values.loadgen.enabled .Values.monitor.enabled) -}}
  {{- fail "this release would run nothing; set sink.enabled, loadgen.enabled or monitor.enabled" -}}
{{- end -}}
{{- end -}}

{{/* Walks the config, since a Kafka property can be one dotted key or nested ones. */}}
{{- define "sinkd.checks.settings" -}}
{{- range $key, $value := .table -}}
  {{- $path := print $.path "." (lower $key) -}}
  {{- $isSecret := regexMatch "(password|passphrase|secret|secret_access_key|private_key|ssl\\.key\\.pem|sasl[._](jaas|oauthbearer)[._]config)$" $path -}}
  {{- if and (ne $key (lower $key | trim)) (not (hasPrefix "config.kafka.client." $path)) -}}
    {{- /* sinkd would take it, and the chart would miss it in what it derives. */ -}}
    {{- fail (printf "%s has the key %q; write it in lower case, as %s" $.path $key (lower $key | trim)) -}}
  {{- else if kindIs "map" $value -}}
    {{- include "sinkd.checks.settings" (dict "table" $value "path" $path) -}}
  {{- else if and (kindIs "slice" $value) $value (kindIs "map" (first $value)) -}}
    {{- range $value -}}
      {{- include "sinkd.checks.settings" (dict "table" . "path" $path) -}}
    {{- end -}}
  {{- else if and $value (eq $path "config.kafka.client.group.instance.id") -}}
    {{- fail "pods would fence each other with one group.instance.id; remove it and set staticMembership" -}}
  {{- else if and (regexMatch "(url|endpoint|proxy)$" $path) (regexMatch "(^|//)[^/:]*:[^/]*@" (regexReplaceAll "\\$\\{[^}]*\\}@" (toString $value) "")) -}}
    {{- fail (printf "the password in %s would be readable in a ConfigMap; list a Secret under `secrets` and write ${file:/secrets/NAME/KEY}" $path) -}}
  {{- else if and $value $isSecret (not (regexMatch "^\\$\\{(env|file):[^}]+\\}$" (toString $value))) -}}
    {{- fail (printf "%s would be readable in a ConfigMap; list a Secret under `secrets` and write ${file:/secrets/NAME/KEY}" $path) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "sinkd.checks.destinations" -}}
{{- $benchmarks := or .Values.monitor.enabled (and .Values.loadgen.enabled (eq .Values.loadgen.to "snowflake")) -}}
{{- if and $benchmarks (not (hasKey .Values.config "snowflake")) -}}
  {{- fail "the monitor and loadgen.to=snowflake need config.snowflake" -}}
{{- end -}}
{{- $url := dig "url" "" (.Values.config.lake | default dict) | toString | trim | lower -}}
{{- if and (hasPrefix "file:" $url) (not .Values.extraVolumeMounts) -}}
  {{- fail "config.lake.url is a folder, which a pod would lose; mount one that all pods share, with extraVolumes and extraVolumeMounts" -}}
{{- end -}}
{{- end -}}

{{- define "sinkd.checks.environment" -}}
{{- $instead := dict
  "SINKD_BUFFER__MEMORY" "config.buffer.memory"
  "SINKD_HTTP__LISTEN" "config.http.listen"
  "SINKD_KAFKA__ASSIGNOR" "config.kafka.assignor"
  "SINKD_KAFKA__DRAIN_TIMEOUT" "config.kafka.drain_timeout"
  "SINKD_KAFKA__CLIENT__GROUP_INSTANCE_ID" "staticMembership" -}}
{{- range $variable := .Values.env -}}
  {{- with get $instead $variable.name -}}
    {{- fail (printf "env sets %s, which the chart has to know; set %s instead" $variable.name .) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Only a registry's port may follow a colon, and then a slash follows it. */}}
{{- define "sinkd.checks.image" -}}
{{- if regexMatch "@|:[^/]*$" .Values.image.repository -}}
  {{- fail "image.repository ends in a tag or digest; move it to image.tag, as 0.1.0 or 0.1.0@sha256:..." -}}
{{- end -}}
{{- end -}}

{{/* New pods could never join the old ones' group, so the rollout would hang. */}}
{{- define "sinkd.checks.assignor" -}}
{{- $name := include "sinkd.fullname" . -}}
{{- $new := include "sinkd.assignor" . -}}
{{- range $kind := list "Deployment" "StatefulSet" -}}
  {{- $running := lookup "apps/v1" $kind $.Release.Namespace $name -}}
  {{- $old := dig "metadata" "annotations" "sinkd/assignor" $new $running -}}
  {{- if and (ne $old $new) (dig "spec" "replicas" 0 $running) -}}
    {{- fail (printf "assignors %s and %s can't share a group; first upgrade with replicas=0 and autoscaling off, then change it" $old $new) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
