"""What can be known about the image and the compose file without a Docker engine."""

import re
import shlex
import shutil
import subprocess

import pytest

from fluxcrawl.cli import make_parser
from tests.command import ROOT, fluxcrawl, free_port, settings
from tests.operations.watching import GRAFANA, PACKAGES, PROJECT, PROMETHEUS, read_yaml

COMPOSE = read_yaml(ROOT / "compose.yaml")
SERVICES = COMPOSE["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def mounts(service):
    """Path in the container to source, with variables at their defaults. Not the unnamed."""
    volumes = (
        re.sub(r"\$\{\w+:-(.*?)\}", r"\1", volume) for volume in SERVICES[service]["volumes"]
    )
    return {volume.split(":")[1]: volume.split(":")[0] for volume in volumes if ":" in volume}


def on_host(service, path):
    [(target, source)] = [mount for mount in mounts(service).items() if path.startswith(mount[0])]
    return ROOT / (source + path.removeprefix(target))


def arguments(service):
    args = make_parser().parse_args(shlex.split(SERVICES[service]["command"]))
    return args, dict(override.split("=", 1) for override in args.overrides)


def test_docker_compose_accepts_the_file():
    for client in (["docker", "compose"], ["docker-compose"]):
        options = {"cwd": ROOT, "capture_output": True, "text": True}
        if not shutil.which(client[0]):
            continue
        if subprocess.run([*client, "version"], check=False, **options).returncode == 0:
            done = subprocess.run(
                [*client, "--profile", "service", "config", "--quiet"], check=False, **options
            )
            assert (done.returncode, done.stderr) == (0, "")
            return
    pytest.skip("there is no Docker Compose client")


def test_the_image_is_built_from_all_that_the_wheel_needs_and_no_more():
    patterns = [
        line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[:1] != "#"
    ]
    admitted = {pattern[1:] for pattern in patterns if pattern.startswith("!")}
    [constraints] = re.findall(r"--constraint (\S+)", DOCKERFILE)
    others = {"configs", "pyproject.toml", "LICENSE", PROJECT["project"]["readme"], constraints}

    assert patterns[0] == "*"
    assert admitted == {*PACKAGES, *others}
    assert all((ROOT / name).exists() for name in admitted)


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_not_root_and_publishes_on_loopback_only(name):
    service = SERVICES[name]
    [image_user] = re.findall(r"^USER (\S+)", DOCKERFILE, re.MULTILINE)

    assert (image_user if "build" in service else service["user"]) not in ("root", "0")
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


@pytest.mark.parametrize("name", SERVICES)
def test_what_a_service_mounts_exists(name):
    for source in mounts(name).values():
        assert (ROOT / source).exists() if source[0] == "." else source in COMPOSE["volumes"]


def test_the_workers_command_passes_the_check():
    args, config = arguments("worker")
    overrides = [word for override in args.overrides for word in ("-c", override)]

    checked = fluxcrawl("check", on_host("worker", str(args.flux)), *overrides)

    assert checked.stderr == ""
    assert "no component of this topology declares" not in checked.stdout
    [drain_s] = re.findall(r"topology\.drain\.secs +([\d.]+)", checked.stdout)
    assert int(SERVICES["worker"]["stop_grace_period"].removesuffix("s")) > float(drain_s) + 10
    assert config["crawl.dir"].startswith(tuple(mounts("worker")))


def test_services_look_for_each_other_where_they_listen():
    (_, worker), (served, frontier) = arguments("worker"), arguments("frontier")
    [file] = re.findall(r"--config\.file=(\S+)", SERVICES["prometheus"]["command"])
    workers, frontiers = read_yaml(on_host("prometheus", file))["scrape_configs"]
    [discovery] = workers["dns_sd_configs"]
    advertised = SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]

    assert advertised == f"PLAINTEXT://{worker['topology.kafka.brokers']}"
    assert served.address[0] == "0.0.0.0"
    assert worker["urlfrontier.address"] == f"frontier:{served.address[1]}"
    assert discovery["names"] == ["worker"]
    assert worker["metrics.address"] == f"0.0.0.0:{discovery['port']}"
    assert f":{discovery['port']}/healthz" in SERVICES["worker"]["healthcheck"]["test"][-1]
    [target] = frontiers["static_configs"][0]["targets"]
    assert frontier["metrics.address"] == target.replace("frontier", "0.0.0.0")
    jobs = [job["job_name"] for job in read_yaml(PROMETHEUS / "prometheus.yml")["scrape_configs"]]
    assert [workers["job_name"], frontiers["job_name"]] == jobs


@pytest.mark.parametrize("name", ["coordinator", "service-worker"])
def test_a_node_of_the_service_gets_as_far_as_looking_for_the_broker(name, tmp_path):
    (args, config), (_, worker) = arguments(name), arguments("worker")
    nobody = {
        "topology.kafka.brokers": f"127.0.0.1:{free_port()}",
        "topology.kafka.connect.secs": 0,
    }
    command = shlex.split(SERVICES[name]["command"])

    done = fluxcrawl(*command, "--dir", tmp_path, *settings(nobody), expect=1)

    assert done.stderr.startswith("error: cannot reach Kafka at 127.0.0.1")
    assert all(
        config[key] == worker[key] for key in ("topology.kafka.brokers", "urlfrontier.address")
    )
    assert args.dir.startswith(SERVICES[name]["volumes"][0].rpartition(":")[2])


def test_grafana_is_given_what_its_provisioning_asks_for():
    environment = SERVICES["grafana"]["environment"]
    files = GRAFANA.glob("provisioning/*/*.yml")
    asked = {name for file in files for name in re.findall(r"\$([A-Z]\w+)", file.read_text())}

    assert asked == {"PROMETHEUS_URL", "FLUXCRAWL_DASHBOARDS"} <= environment.keys()
    assert on_host("grafana", environment["FLUXCRAWL_DASHBOARDS"]) == GRAFANA / "dashboards"
    assert on_host("grafana", environment["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()


def test_the_manuals_commands_pass_the_parser():
    text = (ROOT / "docs/cluster.md").read_text().replace("\\\n", " ")
    commands = re.findall(r"^(?:docker .* )?fluxcrawl (.*?)(?: [<>&#].*)?$", text, re.MULTILINE)

    assert len(commands) >= 15
    for command in commands:
        make_parser().parse_args(shlex.split(command))
