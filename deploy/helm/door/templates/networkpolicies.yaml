{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- if and .Values.fleet.bucket (not $policy.egress) }}
{{- fail "the replicas could not reach their bucket. Give its address and port in networkPolicy.egress" }}
{{- end }}
{{- if has .Release.Namespace $policy.sandboxNamespaces }}
{{- fail "sandboxes must not share a namespace with the door's keys. Change networkPolicy.sandboxNamespaces" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "door.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "door.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "door.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peer admits everyone, so each is written only if it has one. */}}
  ingress:
    {{- with $policy.sandboxNamespaces }}
    - from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ toJson . }}
          podSelector:
            matchLabels: {{ toJson $policy.sandboxLabels }}
      ports:
        {{- include "door.sandboxPorts" $ | nindent 8 }}
    {{- end }}
    {{- with $policy.scrapers }}
    - from:
        {{- toYaml . | nindent 8 }}
      ports:
        - port: 9417
    {{- end }}
  egress:
    {{- with $policy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- with $policy.dns }}
    - to:
        {{- toYaml . | nindent 8 }}
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    {{- end }}
    {{- end }}
{{- range $policy.sandboxNamespaces }}
---
# No DNS: a resolver that forwards names is a way out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "door.name" $ }}-sandboxes
  namespace: {{ quote . }}
  labels:
    {{- include "door.labels" $ | nindent 4 }}
  annotations:
    # Without it, removing the door would give running sandboxes the whole network.
    helm.sh/resource-policy: keep
spec:
  podSelector:
    matchLabels: {{ toJson $policy.sandboxLabels }}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}
          podSelector:
            matchLabels:
              {{- include "door.selector" $ | nindent 14 }}
      ports:
        {{- include "door.sandboxPorts" $ | nindent 8 }}
{{- end }}
{{- end }}
