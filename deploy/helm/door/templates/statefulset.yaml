{{- $image := .Values.image }}
{{- $tlsSecret := and .Values.tls.enabled .Values.tls.secret }}
{{- $identity := include "door.identity" . }}
{{- $bucketCa := and .Values.fleet.bucket .Values.fleet.caConfigMap }}
{{- $pullSecrets := list }}
{{- range $image.pullSecrets }}
{{- $pullSecrets = append $pullSecrets (kindIs "string" . | ternary (dict "name" .) .) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "door.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "door.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "door.name" . }}-replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "door.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "door.labels" . | nindent 8 }}
      annotations:
        # Some keys of door.toml take a restart.
        checksum/config: {{ include "door.toml" . | sha256sum }}
        {{- range $name, $value := .Values.podAnnotations }}
        {{ $name | quote }}: {{ $value | quote }}
        {{- end }}
    spec:
      {{- if $identity }}
      serviceAccountName: {{ include "door.name" . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The gate drains for up to 25 seconds, and then the log is signed and shipped.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each start opens the keys to the group, and has every stored file hashed again.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "door.selector" . | nindent 14 }}
      imagePullSecrets: {{ toJson $pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      containers:
        - name: door
          {{- if $image.digest }}
          image: "{{ $image.repository }}@{{ $image.digest }}"
          {{- else }}
          image: "{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}"
          {{- end }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args: [serve]
          env:
            - { name: DOOR_CONFIG, value: /etc/door/config/door.toml }
            - { name: DOOR_LOG_FORMAT, value: json }
            - { name: DOOR_PASS_KEY_FILE, value: /etc/door/keys/pass.key }
            - { name: DOOR_CA_KEY_FILE, value: /etc/door/keys/ca.key }
            - { name: DOOR_CA_CERT_FILE, value: /etc/door/keys/ca.pem }
          {{- with .Values.secrets.environment }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          ports:
            - { name: door, containerPort: 8417 }
            {{- if .Values.proxy.enabled }}
            - { name: proxy, containerPort: 8418 }
            {{- end }}
            - { name: metrics, containerPort: 9417 }
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            # Time for the Service to stop sending connections here.
            preStop:
              sleep: { seconds: 5 }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: state, mountPath: /var/lib/door }
            - { name: config, mountPath: /etc/door/config, readOnly: true }
            - { name: allowlists, mountPath: /etc/door/allowlists, readOnly: true }
            - { name: keys, mountPath: /etc/door/keys, readOnly: true }
            {{- if .Values.secrets.files }}
            - { name: files, mountPath: /etc/door/files, readOnly: true }
            {{- end }}
            {{- if $identity }}
            - { name: identity, mountPath: /etc/door/identity, readOnly: true }
            {{- else if .Values.fleet.bucket }}
            - { name: bucket, mountPath: /etc/door/bucket, readOnly: true }
            {{- end }}
            {{- if $bucketCa }}
            - { name: bucket-ca, mountPath: /etc/door/bucket-ca, readOnly: true }
            {{- end }}
            {{- if $tlsSecret }}
            - { name: tls, mountPath: /etc/door/tls, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "door.name" . }}
        - name: allowlists
          {{- .Values.allowlists.volume | default (dict "configMap" (dict "name" .Values.allowlists.configMap)) | toYaml | nindent 10 }}
        - name: keys
          secret: { secretName: {{ quote .Values.secrets.keys }}, defaultMode: 288 } # 0440
        {{- with .Values.secrets.files }}
        - name: files
          secret: { secretName: {{ quote . }}, defaultMode: 288 }
        {{- end }}
        {{- if $identity }}
        - name: identity
          projected:
            defaultMode: 288
            sources:
              - serviceAccountToken:
                  path: token
                  audience: {{ .Values.fleet.identity.audience | default "sts.amazonaws.com" | quote }}
        {{- else if .Values.fleet.bucket }}
        - name: bucket
          secret: { secretName: {{ quote .Values.fleet.secret }}, defaultMode: 288 }
        {{- end }}
        {{- with $bucketCa }}
        - name: bucket-ca
          configMap:
            name: {{ quote . }}
        {{- end }}
        {{- if $tlsSecret }}
        - name: tls
          secret: { secretName: {{ quote $tlsSecret }}, defaultMode: 288 }
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
