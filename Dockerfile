# The image of every Airflow component and worker in docker-compose.yaml.
FROM python:3.11.14-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bwa minimap2 snap-aligner fastp curl fonts-dejavu-core \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 50000 --home-dir /var/lib/tailrace --create-home tailrace

WORKDIR /opt/tailrace

# The list is complete, so pip has nothing to resolve.
COPY requirements-cluster.txt ./
RUN pip install --no-cache-dir --no-deps --requirement requirements-cluster.txt

COPY pyproject.toml README.md LICENSE ./
COPY scripts/hatch_build.py scripts/
COPY src src
COPY dags dags
COPY plugins plugins
COPY include include
RUN pip install --no-cache-dir --no-deps . && rm -r scripts src dags plugins

# As root, so that the machine code is kept in the installation, where the runtime user reads it.
RUN tailrace compile

COPY deploy/*.py deploy/
ENV PYTHONPATH=/opt/tailrace PYTHONUNBUFFERED=1

USER 50000
CMD ["tailrace", "--help"]
