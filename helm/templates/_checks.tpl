{{/* Mistakes that neither the schema nor sinkd can see. */}}
{{- define "sinkd.checks" -}}
{{- include "sinkd.checks.settings" (dict "table" .Values.config "path" "config") -}}
{{- include "sinkd.checks.environment" . -}}
{{- include "sinkd.checks.image" . -}}
{{- include "sinkd.checks.destinations" . -}}
{{- if .Values.sink.enabled -}}
  {{- include "sinkd.checks.assignor" . -}}
  {{- include "sinkd.checks.worker" . -}}
  {{- include "sinkd.checks.http" . -}}
{{- else if not (or .Values.loadgen.enabled .Values.monitor.enabled) -}}
  {{- fail "this release would run nothing; set sink.enabled, loadgen.enabled or monitor.enabled" -}}
{{- end -}}
{{- end -}}

{{/* Walks the config, since a Kafka property can be one dotted key or nested ones. */}}
{{- define "sinkd.checks.settings" -}}
{{- range $key, $value := .table -}}
  {{- $path := print $.path "." (lower $key) -}}
  {{- $isSecret := regexMatch "(token|password|passphrase|secret|secret_access_key|account_key|private_key|\\.transform\\.key|key\\.pem|sasl[._](jaas|oauthbearer)[._]config)$" $path -}}
  {{- if and (ne $key (lower $key | trim)) (not (contains ".kafka.client." $path)) -}}
    {{- /* sinkd would take it, and the chart would miss it in what it derives. */ -}}
    {{- fail (printf "%s has the key %q; write it in lower case, as %s" $.path $key (lower $key | trim)) -}}
  {{- else if kindIs "map" $value -}}
    {{- include "sinkd.checks.settings" (dict "table" $value "path" $path) -}}
  {{- else if and (kindIs "slice" $value) $value (kindIs "map" (first $value)) -}}
    {{- range $value -}}
      {{- include "sinkd.checks.settings" (dict "table" . "path" $path) -}}
    {{- end -}}
  {{- else if and $value (hasSuffix ".kafka.client.group.instance.id" $path) -}}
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
{{- include "sinkd.checks.lake" (dict "table" .Values.config "path" "config" "mounts" .Values.extraVolumeMounts) -}}
{{- end -}}

{{- define "sinkd.checks.lake" -}}
{{- $url := dig "url" "" (.table.lake | default dict) | toString | trim | lower -}}
{{- if and (hasPrefix "file:" $url) (not .mounts) -}}
  {{- fail (printf "%s.lake.url is a folder, which a pod would lose; mount one that all pods share, with extraVolumes and extraVolumeMounts" .path) -}}
{{- end -}}
{{- end -}}

{{- define "sinkd.checks.worker" -}}
{{- $config := .Values.config -}}
{{- $folder := dig "worker" "pipelines" "" $config -}}
{{- if not .Values.worker.enabled -}}
  {{- if or .Values.worker.pipelines (hasKey $config "worker") -}}
    {{- fail "worker.pipelines and config.worker are for a worker; set worker.enabled" -}}
  {{- end -}}
{{- else if $config.kafka.group -}}
  {{- fail "each pipeline needs a group of its own; move config.kafka.group to worker.pipelines.NAME.kafka.group" -}}
{{- else if and $folder (or .Values.worker.pipelines (not .Values.extraVolumeMounts)) -}}
  {{- fail "config.worker.pipelines is for a folder of your own in extraVolumeMounts, in place of worker.pipelines" -}}
{{- else if and .Values.loadgen.enabled (eq .Values.loadgen.to "kafka") (not $config.kafka.topics) -}}
  {{- fail "loadgen.to=kafka writes to the first of config.kafka.topics, and reads no pipeline; give it a release of its own" -}}
{{- end -}}
{{- $taken := dict -}}
{{- range $key, $table := .Values.worker.pipelines -}}
  {{- if kindIs "map" $table -}}
    {{- $path := print "worker.pipelines." $key -}}
    {{- include "sinkd.checks.pipeline" (dict "table" $table "path" $path "mounts" $.Values.extraVolumeMounts "grace" (include "sinkd.gracePeriod" $)) -}}
    {{- $claims := dict "name" ($table.name | default $key | trim) -}}
    {{- with dig "kafka" "group" "" $table -}}
      {{- $_ := set $claims "consumer group" (list . (dig "kafka" "brokers" $config.kafka.brokers $table)) -}}
    {{- end -}}
    {{- range $what, $value := $claims -}}
      {{- with get $taken (toJson $value) -}}
        {{- fail (printf "%s and %s have the same %s; change one" . $path $what) -}}
      {{- end -}}
      {{- $_ := set $taken (toJson $value) $path -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* sinkd would refuse some of these too, but only after an upgrade that had seemed to work. */}}
{{- define "sinkd.checks.pipeline" -}}
{{- include "sinkd.checks.settings" . -}}
{{- include "sinkd.checks.lake" . -}}
{{- if or (hasKey .table "http") (hasKey .table "worker") (dig "buffer" "memory" "" .table) -}}
  {{- fail (printf "%s sets http, worker or buffer.memory, which belong to the process; move that to `config`" .path) -}}
{{- end -}}
{{- with dig "kafka" "drain_timeout" "" .table -}}
  {{- $stop := include "sinkd.stopSeconds" (dict "written" . "path" $.path) | int64 -}}
  {{- if le (int64 $.grace) $stop -}}
    {{- fail (printf "%s can take %d seconds to stop; set terminationGracePeriodSeconds above that" $.path $stop) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "sinkd.checks.http" -}}
{{- $http := .Values.config.http -}}
{{- $variables := dict -}}
{{- range .Values.env -}}
  {{- $_ := set $variables .name true -}}
{{- end -}}
{{- $ownToken := or $http.token $variables.SINKD_HTTP__TOKEN -}}
{{- $allowsPlaintext := or (ne ($http.allow_plaintext | default false | toString | lower) "false") $variables.SINKD_HTTP__ALLOW_PLAINTEXT -}}
{{- if and .Values.token.secret $ownToken -}}
  {{- fail "token.secret sets http.token, and so does `config` or `env`; keep one" -}}
{{- else if and .Values.tls.secret (or $http.cert_file $http.key_file) -}}
  {{- fail "tls.secret sets config.http.cert_file and key_file; remove those" -}}
{{- else if and (or .Values.token.secret $ownToken) (not (include "sinkd.certificate" .)) (not $allowsPlaintext) -}}
  {{- fail "the token would cross the network unencrypted; set tls.secret, or config.http.allow_plaintext if a mesh encrypts it" -}}
{{- end -}}
{{- end -}}

{{- define "sinkd.checks.environment" -}}
{{- $instead := dict
  "SINKD_BUFFER__MEMORY" "config.buffer.memory"
  "SINKD_HTTP__LISTEN" "config.http.listen"
  "SINKD_HTTP__CERT_FILE" "tls.secret"
  "SINKD_HTTP__KEY_FILE" "tls.secret"
  "SINKD_WORKER__PIPELINES" "worker.pipelines"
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
