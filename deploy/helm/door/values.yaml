# One door that reaches nothing, and that no pod may reach. ../fleet.yaml shows three on a bucket, and docs/operations.md makes the Secrets.

image:
  # Build it from the Dockerfile, and push it where the cluster can pull it.
  repository: door
  # The default is the chart's appVersion. A digest, if given, wins.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # The names of Secrets.
  pullSecrets: []

# More than one needs a bucket, through which revocations reach them all.
replicas: 1

# Where every port listens. "::" is for an IPv6 or dual-stack cluster.
listenAddress: 0.0.0.0

# How sandboxes reach the door. The door's own authority needs it, to name the certificate.
url: ""

# More of door.toml, such as [upstream], [alerts] and [limits]. The chart writes listen, url, state, allowlists,
# anonymous, watch, [tls], [proxy], [metrics] and [fleet].
config: ""

# The list of clients with no pass; empty refuses them.
anonymous: ""

# Any volume with NAME.toml and NAME.lock at its top. A ConfigMap holds 1 MiB.
allowlists:
  configMap: door-allowlists
  # Takes the place of configMap, such as {persistentVolumeClaim: {claimName: allowlists, readOnly: true}}.
  volume: {}

secrets:
  # Has the files that `door keys` makes.
  keys: door-keys
  # Its entries become variables, for password_env, token_env and webhook_env in config.
  environment: ""
  # Its entries become files in /etc/door/files, for password_file, token_file and ca_file in config.
  files: ""

fleet:
  # Such as s3://door/prod.
  bucket: ""
  endpoint: ""
  region: ""
  # Has access-key-id and secret-access-key.
  secret: door-bucket
  # Whether that Secret has a session-token too.
  sessionToken: false
  # A ConfigMap whose ca.crt holds more authorities to trust.
  caConfigMap: ""
  # Takes the place of the Secret: a token of the release's own ServiceAccount is exchanged for a key. Give roleArn or
  # credentialsUrl, and admit the service in networkPolicy.egress.
  identity:
    roleArn: ""
    # Needed if endpoint is set. Otherwise it is Amazon's, for the region.
    stsEndpoint: ""
    # An agent that answers the token with a key, such as that of EKS Pod Identity.
    credentialsUrl: ""
    # Whom the token is for. EKS Pod Identity wants pods.eks.amazonaws.com.
    audience: sts.amazonaws.com
  # More keys of [fleet], such as close_after.
  config: ""

tls:
  enabled: false
  # A Secret of type kubernetes.io/tls. With none, the door's own authority signs.
  secret: ""

proxy:
  enabled: false

service:
  # Sandboxes get no DNS, so an address that is known ahead is convenient.
  clusterIP: ""
  annotations: {}

# Each replica's log, signing key and store. It outlives the pod and the release.
storage:
  size: 100Gi
  className: ""

networkPolicy:
  enabled: true
  # Every pod of these namespaces can reach the door and nothing else, and no other pod can reach it. They must exist.
  sandboxNamespaces: []
  # Narrows that to the pods with these labels, which then are all that may use the door.
  sandboxLabels: {}
  # NetworkPolicy peers that may read /metrics. Never a sandbox.
  scrapers: []
  # NetworkPolicy egress rules for the bucket, or else the registries, and for any webhook.
  egress: []
  # The peers that resolve their names.
  dns:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: kube-system
      podSelector:
        matchLabels:
          k8s-app: kube-dns

resources:
  requests:
    cpu: "1"
    memory: 512Mi

podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
