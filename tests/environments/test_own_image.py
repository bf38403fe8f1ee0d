"""The root Dockerfile. Building it downloads the orchestrator's dependencies."""

from pathlib import Path

import pytest

from orchestrator.environments.options import BuildOptions

pytestmark = [pytest.mark.docker, pytest.mark.exhaustive]


def test_the_orchestrators_image_runs_as_any_user_and_finds_its_environments(docker_client):
    options = BuildOptions()
    authorities = Path("/usr/local/share/ca-certificates").glob("*.crt")
    image, _ = docker_client.images.build(
        path=str(Path(__file__).parents[2]),
        buildargs={"BASE": options.chosen_base, "CERTIFICATE": "\n".join(map(Path.read_text, authorities))},
        network_mode="host",
        forcerm=True,
    )

    def output_of(*arguments):
        run = docker_client.containers.run
        return run(image.id, arguments, user="12345", network_mode="none", remove=True).decode()

    try:
        assert "Usage: orchestrate" in output_of("--help")
        plan = output_of("matrix", "--gpus", "none", "--matrix", "quick", "--dry-run", "--format", "json")
        assert "tf2.22-cuda12.9" in plan
    finally:
        docker_client.images.remove(image.id)
