import os
import shutil
import subprocess

import pytest


def _need(found, what):
    if not found:
        (pytest.fail if os.environ.get("TICKERTIDE_TEST_REQUIRE_KAFKA") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def prometheus_installed():
    _need(shutil.which("prometheus") and shutil.which("promtool"), "prometheus and promtool")


@pytest.fixture(scope="session")
def compose():
    """The command. It needs no Docker engine to read a file."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version", "--short"], capture_output=True, text=True)
            if version.returncode == 0 and not version.stdout.startswith("1."):
                return command
    return _need(False, "Docker Compose 2 or newer")
