{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "door.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "door.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "door.selector" . | nindent 6 }}
{{- end }}
