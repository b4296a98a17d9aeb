apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sinkd.metadata" . | nindent 2 }}
data:
  sink.toml: |
    {{- include "sinkd.config" . | trim | nindent 4 }}
