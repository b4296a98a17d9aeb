{{/* Helm reads every number in a values file as a float, so its toToml may write 45000 as 45000.0. */}}
{{- define "sinkd.toml.value" -}}
{{- if kindIs "slice" . -}}
  [{{ range $index, $item := . }}{{ if $index }}, {{ end }}{{ include "sinkd.toml.value" $item }}{{ end }}]
{{- else if kindIs "float64" . -}}
  {{- if or (ge . 9007199254740992.0) (le . -9007199254740992.0) -}}
    {{- fail (printf "config: Helm rounds numbers as large as %v; put it in quotes" .) -}}
  {{- end -}}
  {{- toJson . -}}
{{- else -}}
  {{- /* JSON's strings are TOML's, but for DEL. YAML would take NEL for a line break. */ -}}
  {{- toRawJson . | replace "\x7f" "\\u007f" | replace "\u0085" "\\u0085" -}}
{{- end -}}
{{- end -}}

{{- define "sinkd.toml.key" -}}
{{ if regexMatch "^[A-Za-z0-9_-]+$" . }}{{ . }}{{ else }}{{ include "sinkd.toml.value" . }}{{ end }}
{{- end -}}

{{/* Takes a table and the prefix of its children's headers. Plain keys have to come first. */}}
{{- define "sinkd.toml.table" -}}
{{- $children := "" -}}
{{- range $name, $value := .table -}}
  {{- $key := include "sinkd.toml.key" $name -}}
  {{- $path := print $.prefix $key -}}
  {{- if kindIs "map" $value -}}
    {{- $body := include "sinkd.toml.table" (dict "table" $value "prefix" (print $path ".")) -}}
    {{- $children = printf "%s\n[%s]\n%s" $children $path $body -}}
  {{- else if and (kindIs "slice" $value) $value (kindIs "map" (first $value)) -}}
    {{- range $value -}}
      {{- $body := include "sinkd.toml.table" (dict "table" . "prefix" (print $path ".")) -}}
      {{- $children = printf "%s\n[[%s]]\n%s" $children $path $body -}}
    {{- end -}}
  {{- else if not (kindIs "invalid" $value) -}}
    {{- printf "%s = %s\n" $key (include "sinkd.toml.value" $value) -}}
  {{- end -}}
{{- end -}}
{{- $children -}}
{{- end -}}
