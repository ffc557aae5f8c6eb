"""docker-compose.yaml, the Dockerfile and their scripts, as far as they can be judged without an engine."""

import json
import re
import stat
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.cluster.compose import make_env, read_config
from tests.conftest import ROOT

DOCKERFILES = [ROOT / "Dockerfile", ROOT / "deploy" / "minio.Dockerfile"]


@pytest.fixture
def env_file(tmp_path):
    make_env(tmp_path / ".env")
    return tmp_path / ".env"


@pytest.fixture
def services(env_file):
    config = read_config(env_file)
    assert (config.returncode, config.stderr) == (0, "")
    return json.loads(config.stdout)["services"]


def test_secrets_are_new_private_and_never_replaced(tmp_path):
    file = tmp_path / ".env"
    file.write_text("WORKERS=5\nADMIN_PASSWORD=chosen")

    values, others = make_env(file), make_env(tmp_path / "other")

    assert (values["WORKERS"], values["ADMIN_PASSWORD"]) == ("5", "chosen")
    assert not set(values.values()) & set(others.values())
    assert make_env(file) == values
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_the_stack_does_not_start_without_each_secret(env_file):
    lines = env_file.read_text().splitlines()
    for missing in lines:
        env_file.write_text("\n".join(line for line in lines if line != missing))
        config = read_config(env_file)
        assert config.returncode == 1
        assert missing.partition("=")[0] in config.stderr and "make_env.py" in config.stderr


def test_no_secret_is_fixed_in_the_file(services, env_file):
    generated = set(make_env(env_file).values())
    for service in services.values():
        for name, value in service["environment"].items():
            if re.search("PASSWORD|SECRET|_KEY|AUTH$", name):
                assert value in generated, name
            assert set(re.findall(r"://\w*:([^@/]*)@", value)) <= generated, name


def test_only_the_ui_is_published_and_on_loopback(services):
    ports = [(name, p["host_ip"], p["target"]) for name, s in services.items() for p in s.get("ports", [])]

    assert ports == [("api-server", "127.0.0.1", 8080)]


def test_every_lasting_service_has_a_health_check_and_is_restarted(services):
    for name in services.keys() - {"init", "cli"}:
        assert services[name]["healthcheck"]["test"] and services[name]["restart"], name


def test_images_are_pinned_and_ours_do_not_run_as_root(services):
    built = {service["image"] for service in services.values() if "build" in service}
    images = {service["image"] for service in services.values()} - built
    for file in DOCKERFILES:
        images |= set(re.findall(r"^FROM (\S+)", file.read_text(), re.MULTILINE))
        assert re.findall(r"^USER (\S+)", file.read_text(), re.MULTILINE)[-1] not in ("root", "0")

    assert len(images) == 4
    assert all(re.search(r":\d+\.\d+", image) for image in images)


def test_workers_scale_and_share_no_disk(env_file):
    config = read_config(env_file, WORKERS="7", WORKER_SLOTS="3", WORKER_CPUS="6", WORKER_MEMORY="8G")
    worker = json.loads(config.stdout)["services"]["worker"]

    assert worker["deploy"]["replicas"] == 7
    assert worker["deploy"]["resources"]["limits"] == {"cpus": 6, "memory": str(8 << 30)}
    assert worker["environment"]["TAILRACE_SHARDS_PER_WORKER"] == "3"
    assert worker["environment"]["AIRFLOW__CELERY__WORKER_CONCURRENCY"] == "3"
    assert all(volume["read_only"] for volume in worker["volumes"])


def test_the_image_copies_just_what_the_build_context_lets_through():
    lines = re.findall(r"^COPY (.+) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    copied = {source for line in lines for source in line.split()}

    assert copied == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all(list(ROOT.glob(source)) for source in copied)


def test_the_images_packages_are_complete_and_are_the_tested_ones():
    pins, tested = ((ROOT / f"requirements-{n}.txt").read_text().splitlines() for n in ("cluster", "dev"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines
    ]

    def names(lines):
        return {canonicalize_name(Requirement(line).name) for line in lines}

    assert {pin.split()[0] for pin in pins} <= {pin.split()[0] for pin in tested}, "run: make requirements"
    assert names(project["dependencies"] + extras) <= names(pins), "run: make requirements"
