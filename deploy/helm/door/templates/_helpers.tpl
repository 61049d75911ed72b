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

{{- define "door.toml" -}}
{{- with .Values -}}
listen = "0.0.0.0:8417"
{{- with .url }}
url = {{ toJson . }}
{{- end }}
state = "/var/lib/door/state"
allowlists = "/etc/door/allowlists"
anonymous = {{ .anonymous | default false | toJson }}
watch = true

{{ .config }}

[metrics]
listen = "0.0.0.0:9417"
{{- if .tls.enabled }}

[tls]
{{- if .tls.secret }}
cert = "/etc/door/tls/tls.crt"
key = "/etc/door/tls/tls.key"
{{- end }}
{{- end }}
{{- if .proxy.enabled }}

[proxy]
listen = "0.0.0.0:8418"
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
username_file = "/etc/door/bucket/access-key-id"
password_file = "/etc/door/bucket/secret-access-key"
{{- end }}
{{- end }}
{{- end }}
