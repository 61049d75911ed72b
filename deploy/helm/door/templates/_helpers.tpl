{{/* Short enough for the suffixes that this chart and the StatefulSet controller add. */}}
{{- define "door.name" -}}
{{ contains "door" .Release.Name | ternary .Release.Name (printf "%s-door" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "door.selector" -}}
app.kubernetes.io/name: door
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "door.labels" -}}
{{ include "door.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The ports that sandboxes use, as a NetworkPolicy lists them. */}}
{{- define "door.sandboxPorts" -}}
- port: 8417
{{- if .Values.proxy.enabled }}
- port: 8418
{{- end }}
{{- end }}

{{/* Not empty if the bucket's key comes from workload identity. `--reuse-values` may bring no `identity` at all. */}}
{{- define "door.identity" -}}
{{- with and .Values.fleet.bucket .Values.fleet.identity }}{{ .roleArn }}{{ .credentialsUrl }}{{ end }}
{{- end }}

{{- define "door.toml" -}}
{{- with .Values -}}
{{- $host := .listenAddress | default "0.0.0.0" -}}
{{- $host = contains ":" $host | ternary (printf "[%s]" $host) $host -}}
listen = "{{ $host }}:8417"
{{- with .url }}
url = {{ toJson . }}
{{- end }}
state = "/var/lib/door/state"
allowlists = "/etc/door/allowlists"
anonymous = {{ .anonymous | default false | toJson }}
watch = true

{{ .config }}

[metrics]
listen = "{{ $host }}:9417"
{{- if .tls.enabled }}

[tls]
{{- if .tls.secret }}
cert = "/etc/door/tls/tls.crt"
key = "/etc/door/tls/tls.key"
{{- end }}
{{- end }}
{{- if .proxy.enabled }}

[proxy]
listen = "{{ $host }}:8418"
{{- end }}
{{- if .fleet.bucket }}

[fleet]
bucket = {{ toJson .fleet.bucket }}
{{- with .fleet.endpoint }}
endpoint = {{ toJson . }}
{{- end }}
{{- with .fleet.region }}
region = {{ toJson . }}
{{- end }}
{{- if include "door.identity" $ }}
identity_token_file = "/etc/door/identity/token"
{{- with .fleet.identity.roleArn }}
role_arn = {{ toJson . }}
{{- end }}
{{- with .fleet.identity.stsEndpoint }}
sts_endpoint = {{ toJson . }}
{{- end }}
{{- with .fleet.identity.credentialsUrl }}
credentials_url = {{ toJson . }}
{{- end }}
{{- else }}
username_file = "/etc/door/bucket/access-key-id"
password_file = "/etc/door/bucket/secret-access-key"
{{- if .fleet.sessionToken }}
token_file = "/etc/door/bucket/session-token"
{{- end }}
{{- end }}
{{- if .fleet.caConfigMap }}
ca_file = "/etc/door/bucket-ca/ca.crt"
{{- end }}
{{- with .fleet.config }}
{{ . }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
