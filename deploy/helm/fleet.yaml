# Values for three replicas that reach only a bucket, and serve every pod of the namespace `sandboxes`.
image:
  repository: registry.example/door
replicas: 3
config: |
  fill = "never"
fleet:
  bucket: s3://door/prod
  endpoint: https://s3.example
  region: us-east-1
networkPolicy:
  sandboxNamespaces: [sandboxes]
  scrapers:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  egress:
    - to:
        - ipBlock:
            cidr: 192.0.2.0/24
      ports:
        - port: 443
