apiVersion: v1
kind: Service
metadata:
  name: {{ include "door.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "door.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  # Budgets are counted by each replica, so a sandbox stays with one.
  sessionAffinity: ClientIP
  selector:
    {{- include "door.selector" . | nindent 4 }}
  ports:
    - name: door
      port: 8417
    {{- if .Values.proxy.enabled }}
    - name: proxy
      port: 8418
    {{- end }}
---
# Names each replica for Prometheus, above all one that is not ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "door.name" . }}-replicas
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "door.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "door.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 9417
