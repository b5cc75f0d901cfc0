import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import kubernetes_validate
import pytest
import torch
from ruamel.yaml import YAML
from transformers import Qwen3_5Config

from groundmill.settings.training import TrainingSettings
from groundmill.tasks.environment import _QUIET
from groundmill.tasks.executors.ray_train import MAX_CPUS_PER_GPU_RANK, Ranks, ranks_for
from groundmill.tasks.executors.sizing import Node
from groundmill.training.kernels import PACKAGES
from groundmill.training.memory import SHARE_TO_FILL, rank_memory
from tests.support.processes import REPOSITORY, wait_until

DOCKER = REPOSITORY / "deploy" / "docker"
KUBERNETES = REPOSITORY / "deploy" / "kubernetes"
SECRETS = {"POSTGRES_PASSWORD": "p@ss/word", "PREFECT_API_AUTH_STRING": "team:login", "RAY_AUTH_TOKEN": "token-1"}
REQUIRED = SECRETS | {"WORKSPACE_FOLDER": "/srv/workspace", "DATASETS_FOLDER": "/srv/datasets"}
GPU_FREE_BYTES = 80 * 10**9


def read_yaml(source):
    return YAML(typ="safe").load(source)


@pytest.fixture(scope="module")
def compose_config():
    """Compose's own reading of the file, with the example's variables under those given."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            break
    else:
        pytest.skip("neither `docker compose` nor docker-compose is on PATH")
    command += ["--env-file", DOCKER / "example.env", "-f", DOCKER / "compose.yaml", "config", "--format", "json"]
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return lambda variables: subprocess.run(command, env=inherited | variables, capture_output=True, text=True)


def services_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


@pytest.mark.slow
@pytest.mark.parametrize(("chosen", "address"), [({}, "127.0.0.1"), ({"PREFECT_BIND_ADDRESS": "10.1.2.3"}, "10.1.2.3")])
def test_compose_publishes_only_prefect_and_on_loopback_unless_told(compose_config, chosen, address):
    services = services_of(compose_config(REQUIRED | chosen))
    published = [(name, port.get("host_ip")) for name, each in services.items() for port in each.get("ports", [])]
    assert published == [("prefect", address)]
    assert not any("network_mode" in each for each in services.values())


@pytest.mark.slow
@pytest.mark.parametrize("missing", REQUIRED)
def test_compose_refuses_to_start_without_a_required_variable(compose_config, missing):
    result = compose_config({name: value for name, value in REQUIRED.items() if name != missing})
    assert result.returncode != 0
    assert f"required variable {missing}" in result.stderr


@pytest.mark.slow
def test_compose_gives_each_secret_to_both_ends(compose_config):
    services = services_of(compose_config(REQUIRED))
    holders = {
        secret: {
            (name, key) for name, each in services.items() for key, got in each["environment"].items() if got == value
        }
        for secret, value in SECRETS.items()
    }
    assert holders == {
        "POSTGRES_PASSWORD": {("postgres", "POSTGRES_PASSWORD"), ("prefect", "PREFECT_SERVER_DATABASE_PASSWORD")},
        "PREFECT_API_AUTH_STRING": {
            ("prefect", "PREFECT_SERVER_API_AUTH_STRING"),
            ("ray-head", "PREFECT_API_AUTH_STRING"),
        },
        "RAY_AUTH_TOKEN": {("ray-head", "RAY_AUTH_TOKEN"), ("ray-worker", "RAY_AUTH_TOKEN")},
    }
    assert {services[name]["environment"]["RAY_AUTH_MODE"] for name in ("ray-head", "ray-worker")} == {"token"}


def test_no_secret_has_a_default():
    compose, example = (DOCKER / "compose.yaml").read_text(), (DOCKER / "example.env").read_text().splitlines()
    for name in SECRETS:
        assert set(re.findall(rf"\$\{{{name}(..)", compose)) == {":?"}
        assert f"{name}=" in example


@pytest.mark.slow
@pytest.mark.parametrize(("chosen", "count"), [({}, 8), ({"GPUS": "4"}, 4)])
def test_compose_gives_ray_every_gpu_that_it_takes_and_waits_for_them(compose_config, chosen, count):
    services = services_of(compose_config(REQUIRED | chosen))
    assert [name for name, each in services.items() if "deploy" in each] == ["ray-worker"]
    (device,) = services["ray-worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert (device["count"], services["ray-head"]["environment"]["WAIT_FOR_GPUS"]) == (count, str(count))


def test_the_image_has_the_kernels_that_training_looks_for_and_a_compiler_for_the_pinned_torch():
    pinned = {line.partition("==")[0] for line in (DOCKER / "kernels.txt").read_text().splitlines()}
    assert pinned >= PACKAGES.keys()
    dockerfile = (DOCKER / "Dockerfile").read_text()
    (cuda,) = re.findall(r"^cuda-toolkit==(\d+\.\d+)", (REPOSITORY / "constraints.txt").read_text(), re.M)
    assert set(re.findall(r"cuda[:-](\d+\.\d+)", dockerfile)) == {cuda}
    admitted = (DOCKER / "Dockerfile.dockerignore").read_text().splitlines()
    assert {f"!{path}" for path in re.findall(r"^(?!#).* (deploy/docker/\S+)", dockerfile, re.M)} <= set(admitted)


def test_the_image_turns_off_what_the_command_does():
    dockerfile = (DOCKER / "Dockerfile").read_text().replace("\\\n", " ")
    variables = dict(pair.split("=") for line in re.findall(r"^ENV (.*)", dockerfile, re.M) for pair in line.split())
    assert variables.items() >= _QUIET.items()
    assert f"echo '{{}}' > {variables['HOME']}/ray_bootstrap_config.yaml" in dockerfile


def test_the_build_context_holds_every_folder_that_the_package_links_to():
    linked = {f"!{path.resolve().name}" for path in (REPOSITORY / "groundmill").iterdir() if path.is_symlink()}
    assert linked
    assert linked <= set((DOCKER / "Dockerfile.dockerignore").read_text().splitlines())


@pytest.fixture
def cluster():
    return read_yaml(KUBERNETES / "ray-cluster.yaml")


def test_both_deployments_ask_for_what_the_default_recipe_needs(cluster):
    recipe, config = TrainingSettings(), Qwen3_5Config()  # whose defaults are the 9B model's
    assert recipe.model == "Qwen/Qwen3.5-9B"
    (group,), head = cluster["spec"]["workerGroupSpecs"], cluster["spec"]["headGroupSpec"]
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    gpus = int(limits["nvidia.com/gpu"])
    assert group["replicas"] == 1, "FSDP would use the pod network"
    assert {"name": "WAIT_FOR_GPUS", "value": str(gpus)} in head["template"]["spec"]["containers"][0]["env"]
    assert set(re.findall(r"GPUS:-(\d+)", (DOCKER / "compose.yaml").read_text())) == {str(gpus)}

    assert ranks_for(recipe, [Node(int(limits["cpu"]), gpus, 0)]) == Ranks(gpus, MAX_CPUS_PER_GPU_RANK, on_gpus=True)
    assert recipe.packs_per_step % gpus == 0, "some ranks would idle"
    memory = rank_memory(config, recipe, gpus, torch.bfloat16)
    assert memory.needed_bytes <= SHARE_TO_FILL * GPU_FREE_BYTES
    # The weights and two moments. A checkpoint passes through the pod's memory, and two are on disk while it saves.
    checkpoint_bytes = 3 * memory.unsynced_bytes
    assert int(limits["memory"].removesuffix("Gi")) * 2**30 > 2 * checkpoint_bytes
    storage = read_yaml(KUBERNETES / "workspace.yaml")["spec"]["resources"]["requests"]["storage"]
    assert int(storage.removesuffix("Ti")) * 2**40 > 2 * checkpoint_bytes


@pytest.mark.parametrize(("gpus", "lora_rank"), [(8, None), (4, None), (2, None), (1, 64)])
def test_the_guides_figures_are_the_codes(gpus, lora_rank):
    needed = rank_memory(Qwen3_5Config(), TrainingSettings(lora_rank=lora_rank), gpus, torch.bfloat16).needed_bytes
    row = f"| {gpus}{', with `lora_rank: 64`' * bool(lora_rank)} | {needed / 1e9:.0f} GB |"
    assert row in (REPOSITORY / "docs/guides/deploying.md").read_text()


def test_the_manifests_and_the_clusters_pods_follow_kubernetes_schemas(cluster):
    """KubeRay's CRD holds these same schemas for its pods, but is in no Python package."""
    listed = [read_yaml(KUBERNETES / name) for name in read_yaml(KUBERNETES / "kustomization.yaml")["resources"]]
    groups = (cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"])
    pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": cluster["metadata"], **each["template"]} for each in groups]
    for resource in (*(each for each in listed if each != cluster), *pods):
        kubernetes_validate.validate(resource, "1.37", strict=True)
    pods[0]["spec"]["containers"][0]["readinessProbe"]["tcpsocket"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(pods[0], "1.37", strict=True)


def test_the_manifest_names_the_pinned_ray(cluster):
    assert f"ray=={cluster['spec']['rayVersion']}" in (REPOSITORY / "constraints.txt").read_text().splitlines()


def test_every_ray_pod_takes_the_token_from_one_secret(cluster):
    for group in (cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]):
        variables = {each["name"]: each for each in group["template"]["spec"]["containers"][0]["env"]}
        assert variables["RAY_AUTH_MODE"]["value"] == "token"
        assert variables["RAY_AUTH_TOKEN"]["valueFrom"]["secretKeyRef"] == {
            "name": "groundmill",
            "key": "ray-auth-token",
        }


def test_only_the_clusters_own_pods_can_reach_it(cluster):
    own = {"matchLabels": {"ray.io/cluster": cluster["metadata"]["name"]}}
    policy = read_yaml(KUBERNETES / "network-policy.yaml")["spec"]
    assert (policy["podSelector"], policy["ingress"]) == (own, [{"from": [{"podSelector": own}]}])
    assert "network-policy.yaml" in read_yaml(KUBERNETES / "kustomization.yaml")["resources"]
    assert cluster["spec"]["headGroupSpec"]["serviceType"] == "ClusterIP"


# Runs until it is signalled, or until the test writes NAME.crash.
SERVICE = """#!/bin/sh
name=$(basename "$0")
trap 'touch $name.stopped; exit' TERM
echo "$@" > $name.started
until [ -e $name.crash ]; do sleep 0.05; done
exit 3
"""


@contextmanager
def head_among_stand_ins(folder):
    """`python`, which start-head asks whether Ray has its GPUs, says yes once the file `gpus` exists."""
    if shutil.which("bash") is None or subprocess.run(["bash", "-c", "true & wait -n"], capture_output=True).returncode:
        pytest.skip("start-head needs bash 4.3 or newer")
    for name, script in {"ray": SERVICE, "prefect": SERVICE, "python": "#!/bin/sh\ntest -e gpus\n"}.items():
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    environment = {"PATH": f"{folder}:{os.environ['PATH']}", "RAY_ADDRESS": "unused", "PREFECT_API_URL": "unused"}
    command = [DOCKER / "start-head", "ray", "start", "--head"]
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as head:
        try:
            wait_until((folder / "ray.started").exists, "Ray", timeout_s=30)
            yield head
        finally:
            for name in ("ray", "prefect"):
                (folder / f"{name}.crash").touch()
            head.terminate()


def test_the_head_takes_no_runs_until_the_gpus_have_joined_and_stops_both_programs_when_told(tmp_path):
    with head_among_stand_ins(tmp_path) as head:
        assert head.stdout.readline().startswith("Waiting for Ray to have 1 GPU")
        assert not (tmp_path / "prefect.started").exists()
        (tmp_path / "gpus").touch()
        wait_until((tmp_path / "prefect.started").exists, "Prefect's worker", timeout_s=30)
        head.terminate()
        assert head.wait(30) == 0
    assert {path.stem for path in tmp_path.glob("*.stopped")} == {"ray", "prefect"}
    assert (tmp_path / "ray.started").read_text() == "start --head\n"


@pytest.mark.parametrize(("crashed", "other"), [("ray", "prefect"), ("prefect", "ray")])
def test_the_head_fails_when_either_program_ends(tmp_path, crashed, other):
    (tmp_path / "gpus").touch()
    with head_among_stand_ins(tmp_path) as head:
        wait_until((tmp_path / "prefect.started").exists, "Prefect's worker", timeout_s=30)
        (tmp_path / f"{crashed}.crash").touch()
        assert head.wait(30) == 1
    assert (tmp_path / f"{other}.stopped").exists()


def test_the_head_fails_when_ray_ends_before_the_gpus_join(tmp_path):
    (tmp_path / "ray.crash").touch()
    with head_among_stand_ins(tmp_path) as head:
        assert head.wait(30) == 1
    assert not (tmp_path / "prefect.started").exists()
