{{- if .Values.sink.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "sinkd.metadata" . | nindent 2 }}
spec:
  # Each pod answers for its own partitions, and one that is not ready has the most to say.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "sinkd.selectorLabels" . | nindent 4 }}
  ports:
    - {name: http, port: {{ include "sinkd.port" . }}, targetPort: http}
{{- end }}
