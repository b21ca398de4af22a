"""The committed configuration and generated files."""

import json
import re
import runpy
import subprocess
from pathlib import Path

import pytest
import yaml

from tickertide.models.tagger.passages import CATEGORIES

ROOT = Path(__file__).parents[2]
PROMETHEUS = ROOT / "infra/prometheus"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("script", ["infra/grafana/generate.py", "docs/schemas/generate.py"])
def test_generated_files_are_current(script):
    files = runpy.run_path(str(ROOT / script))["files"]()
    assert set(next(iter(files)).parent.glob("*.json")) == set(files)
    assert all(path.read_text() == text for path, text in files.items()), f"run: python {script}"


def test_topics_page_names_every_field_and_value():
    page = (ROOT / "docs/topics.md").read_text()
    names = set()
    for path in (ROOT / "docs/schemas").glob("*.json"):
        for definition in json.loads(path.read_text())["$defs"].values():
            for name, field in definition["properties"].items():
                names |= {name, *field.get("enum", ())}
    assert len(names) > 60
    assert not {name for name in names.union(CATEGORIES) if f"`{name}`" not in page}


def test_subscriber_on_the_topics_page_is_the_example():
    assert (ROOT / "examples/subscriber.py").read_text().partition("\n\n")[2] in (
        ROOT / "docs/topics.md"
    ).read_text()


def test_promtool_accepts_the_configuration_and_passes_the_rules_tests(prometheus_installed):
    assert "SUCCESS" in run("promtool", "check", "config", PROMETHEUS / "prometheus.yml")
    assert "SUCCESS" in run("promtool", "test", "rules", PROMETHEUS / "alerts.test.yml")


def test_every_alert_says_what_to_do_and_is_tested_and_documented():
    [group] = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"]
    alerts = {rule["alert"]: rule["annotations"] for rule in group["rules"] if "alert" in rule}
    assert all(one["summary"] and one["action"] for one in alerts.values())
    for path in (PROMETHEUS / "alerts.test.yml", ROOT / "docs/monitoring.md"):
        assert set(re.findall(r"Tickertide[A-Z]\w+", path.read_text())) == set(alerts)


def test_compose_accepts_the_file_which_opens_only_loopback_and_has_no_password(compose):
    resolved = run(*compose, "-f", ROOT / "infra/compose.yaml", "config")
    services = yaml.safe_load(resolved)["services"]
    assert set(services) == {"kafka", "worker-1", "worker-2", "feed", "prometheus", "grafana"}
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert len(ports) == 5 and all("127.0.0.1" in str(port) for port in ports)
    assert services["grafana"]["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert "password" not in resolved.lower()
