# MinIO's own images cannot be pulled without an account. This is conda-forge's build, which the tests run.
FROM docker.io/mambaorg/micromamba:2
USER root
RUN micromamba create --yes --prefix /opt/minio --channel conda-forge minio-server=2025.01.20 \
    && ln -s /opt/minio/bin/minio /usr/local/bin/minio \
    && micromamba clean --all --yes
