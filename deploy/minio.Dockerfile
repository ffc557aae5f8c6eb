# MinIO no longer publishes images of its free edition. This is conda-forge's build, which the tests run too.
FROM mambaorg/micromamba:2.3.2

USER root
RUN install --directory --owner "$MAMBA_USER" /data
USER $MAMBA_USER

RUN micromamba install --yes --name base --channel conda-forge minio-server=2025.01.20.14.49.07 curl \
    && micromamba clean --all --yes
# Health checks do not pass through the entry point, which would set this.
ENV PATH=/opt/conda/bin:$PATH
