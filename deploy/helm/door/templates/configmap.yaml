{{- if and (gt (int .Values.replicas) 1) (not .Values.fleet.bucket) }}
{{- fail "with no bucket, a revocation would reach one replica alone. Set fleet.bucket, or replicas=1" }}
{{- end }}
{{- if and .Values.tls.enabled (not .Values.tls.secret) (not .Values.url) }}
{{- fail "the door's own certificate needs a name. Set url, or tls.secret" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "door.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "door.labels" . | nindent 4 }}
data:
  door.toml: |
    {{- include "door.toml" . | nindent 4 }}
