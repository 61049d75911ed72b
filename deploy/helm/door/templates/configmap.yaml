{{- if and (gt (int .Values.replicas) 1) (not .Values.fleet.bucket) }}
{{- fail "with no bucket, a revocation would reach one replica alone. Set fleet.bucket, or replicas=1" }}
{{- end }}
{{- if and .Values.tls.enabled (not .Values.tls.secret) (not .Values.url) }}
{{- fail "the door's own certificate needs a name. Set url, or tls.secret" }}
{{- end }}
{{- with .Values.fleet.identity }}
{{- if and .roleArn .credentialsUrl }}
{{- fail "the token is exchanged in one way. Keep one of fleet.identity.roleArn and fleet.identity.credentialsUrl" }}
{{- end }}
{{- if and .roleArn $.Values.fleet.endpoint (not .stsEndpoint) }}
{{- fail "with fleet.endpoint, the token is not sent to Amazon on a guess. Set fleet.identity.stsEndpoint" }}
{{- end }}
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
