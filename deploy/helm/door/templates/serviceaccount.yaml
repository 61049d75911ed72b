{{- if include "door.identity" . }}
# What the bucket's role trusts. It has no rights in the cluster.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "door.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "door.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
