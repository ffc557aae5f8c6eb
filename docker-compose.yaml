# Tailrace on Celery workers, with PostgreSQL, Redis and an object store. See docs/scaling.md.
#
#   python3 deploy/make_env.py
#   docker compose up --build --detach --wait
#
# `make test-cluster` starts these services from the commands and settings below, without containers.
name: tailrace

x-settings: &settings
  TAILRACE_HOME: /opt/tailrace/workspace
  TAILRACE_LANDING: s3://${S3_BUCKET:-tailrace}/landing
  TAILRACE_WORK: s3://${S3_BUCKET:-tailrace}/work
  TAILRACE_PUBLISHED: s3://${S3_BUCKET:-tailrace}/published
  TAILRACE_CACHE: s3://${S3_BUCKET:-tailrace}/cache
  TAILRACE_STATE: s3://${S3_BUCKET:-tailrace}/state
  TAILRACE_CATALOG: postgresql+psycopg2://tailrace:${POSTGRES_PASSWORD:?run deploy/make_env.py}@postgres:5432/catalog
  TAILRACE_SHARDS_PER_WORKER: ${WORKER_SLOTS:-2}

  AWS_ENDPOINT_URL: ${S3_ENDPOINT:-http://s3:9000}
  AWS_DEFAULT_REGION: ${S3_REGION:-us-east-1}
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run deploy/make_env.py}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run deploy/make_env.py}
  AWS_EC2_METADATA_DISABLED: "true"

  AIRFLOW_HOME: /var/lib/tailrace/airflow
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run deploy/make_env.py}
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__DAGS_FOLDER: /opt/tailrace/workspace/dags
  AIRFLOW__CORE__PARALLELISM: ${PARALLELISM:-4}
  AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG: ${PARALLELISM:-4}
  AIRFLOW__CORE__DEFAULT_POOL_TASK_SLOT_COUNT: "100000"  # Read once, when the database is made.
  # The UI fetches a running task's log from this address.
  AIRFLOW__CORE__HOSTNAME_CALLABLE: airflow.utils.net.get_host_ip_address
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://tailrace:${POSTGRES_PASSWORD}@postgres:5432/airflow
  AIRFLOW__API__INSTANCE_NAME: Tailrace
  AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?run deploy/make_env.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run deploy/make_env.py}
  AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST: >-
    [{"name": "dags-folder", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": {}},
    {"name": "tailrace", "classpath": "tailrace.airflow.bundle.PackagedDags", "kwargs": {}}]
  AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL: "30"
  AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL: "120"
  AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME: "0.5"
  # How long a lost worker's tasks wait before another worker gets them.
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "120"
  # A task may wait for hours behind long shards. By default, Airflow fails it after 30 minutes.
  AIRFLOW__SCHEDULER__NUM_STUCK_IN_QUEUED_RETRIES: "1000"
  AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT: "30"
  # A task that has ended can hold its slot for this long.
  AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: "1"
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run deploy/make_env.py}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: ${WORKER_SLOTS:-2}
  AIRFLOW__CELERY__OPERATION_TIMEOUT: "30"
  # Tasks are forked from the worker, so what it has imported costs them nothing.
  AIRFLOW__CELERY__EXTRA_CELERY_CONFIG: '{"imports": ["deploy.preload"]}'
  # Redis hands out a task again if it runs for longer than this: a week.
  AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: "604800"
  AIRFLOW__LOGGING__LOGGING_CONFIG_CLASS: deploy.task_logs.LOGGING_CONFIG
  TASK_LOGS_URL: s3://${S3_BUCKET:-tailrace}/logs

x-tailrace: &tailrace
  image: tailrace:local
  pull_policy: never
  environment: *settings
  volumes:
    - ./deploy/workspace:/opt/tailrace/workspace:ro
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-component: &component
  <<: *tailrace
  restart: unless-stopped
  # Tasks report to the API server, and fail without a log if it is not there yet.
  depends_on:
    api-server: {condition: service_healthy}

x-airflow-check: &airflow-check {interval: 60s, timeout: 45s, retries: 3, start_period: 180s}
x-server-check: &server-check {interval: 10s, timeout: 10s, retries: 6, start_period: 60s}

x-worker: &worker
  <<: *component
  stop_grace_period: 10m  # Lets running shards finish.
  healthcheck:
    <<: *airflow-check
    test: >-
      celery --app airflow.providers.celery.executors.celery_executor.app
      inspect ping --timeout 15 --destination "celery@$$HOSTNAME"

services:
  postgres:
    image: postgres:16.10-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: tailrace
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
      POSTGRES_DB: airflow
    command: [postgres, -c, max_connections=500]
    shm_size: 256m
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *server-check
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tailrace, --dbname, airflow]

  redis:
    image: redis:7.2.11
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}", --appendonly, "yes"]
    volumes:
      - redis:/data
    healthcheck:
      <<: *server-check
      test: redis-cli ping | grep -q PONG

  s3:
    image: tailrace-minio:local
    pull_policy: never
    build: {context: deploy, dockerfile: minio.Dockerfile}
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: ${S3_ACCESS_KEY}
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
    command: [minio, server, /data]
    volumes:
      - s3:/data
    healthcheck:
      <<: *server-check
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/cluster"]

  # Creates or migrates the databases, the bucket and the first account, and ends.
  init:
    <<: *tailrace
    build: .
    command: [python, -m, deploy.initialise]
    environment:
      <<: *settings
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run deploy/make_env.py}
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      s3: {condition: service_healthy}

  api-server:
    <<: *component
    command: [airflow, api-server]
    ports:
      - 127.0.0.1:${UI_PORT:-8080}:8080
    depends_on:
      init: {condition: service_completed_successfully}
    healthcheck:
      <<: *server-check
      start_period: 180s
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/api/v2/monitor/health"]

  scheduler:
    <<: *component
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *airflow-check
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *component
    command: [airflow, dag-processor]
    healthcheck:
      <<: *airflow-check
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  triggerer:
    <<: *component
    command: [airflow, triggerer]
    healthcheck:
      <<: *airflow-check
      test: [CMD, airflow, jobs, check, --job-type, TriggererJob, --local]

  worker:
    <<: *worker
    command: [airflow, celery, worker, --queues, default]
    deploy:
      replicas: ${WORKERS:-2}
      # 0 is no limit. Shards take their threads and memory from these.
      resources:
        limits: {cpus: "${WORKER_CPUS:-0}", memory: "${WORKER_MEMORY:-0}"}

  # Takes what `queues: {genomics: genomics}` in deploy/workspace/tailrace.yaml sends it, one task at a time.
  genomics-worker:
    <<: *worker
    command: [airflow, celery, worker, --queues, genomics]
    environment:
      <<: *settings
      AIRFLOW__CELERY__WORKER_CONCURRENCY: "1"
      TAILRACE_SHARDS_PER_WORKER: "1"
    deploy:
      replicas: ${GENOMICS_WORKERS:-0}

  # docker compose run --rm cli tailrace status
  cli:
    <<: *tailrace
    profiles: [cli]
    command: [tailrace, --help]
    environment:
      <<: *settings
      TAILRACE_AIRFLOW_URL: http://api-server:8080
      TAILRACE_AIRFLOW_PASSWORD: ${ADMIN_PASSWORD}

volumes:
  postgres:
  redis:
  s3:
