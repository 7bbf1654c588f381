"""Helm, Compose, promtool, amtool and kafka-acls. None needs a container engine for what the tests ask."""

import shutil

from tests.services import alertmanager, kafka
from tests.services.cache import go_program, installed, require, run

_HELM, _COMPOSE = "4.2.0", "5.5.1"


def install():
    """Each program, by its name."""
    programs = installed(f"helm-{_HELM}-compose-{_COMPOSE}", _from_conda_forge) / "env" / "bin"
    return {
        "helm": programs / "helm",
        "docker-compose": programs / "docker-compose",
        "promtool": shutil.which("promtool") or from_debian("promtool"),
        "amtool": go_program("github.com/prometheus/alertmanager/cmd/amtool", alertmanager.VERSION),
    }


def from_debian(program):
    return installed("promtool", _from_debian) / "usr" / "bin" / program


def install_kafka_acls():
    """Kafka's own tool, which is in an artifact of its own, behind a script of its usual name."""

    def download(folder):
        maven = require("mvn", "Maven (Debian: maven)")
        artifact = f"-Dartifact=org.apache.kafka:kafka-tools:{kafka.VERSION}"
        run(maven, "--batch-mode", "--quiet", "dependency:copy", artifact, "-DoutputDirectory=.", cwd=folder)
        script = folder / "kafka-acls.sh"
        java = f'java -XX:TieredStopAtLevel=1 -cp "$(dirname "$0")/*:{kafka.install()}"'
        script.write_text(f'#!/bin/sh\nexec {java} org.apache.kafka.tools.AclCommand "$@"\n')
        script.chmod(0o755)

    return installed(f"kafka-acls-{kafka.VERSION}", download) / "kafka-acls.sh"


def _from_conda_forge(folder):
    micromamba = require("micromamba", "micromamba (https://mamba.readthedocs.io)")
    packages = (f"kubernetes-helm={_HELM}", f"docker-compose={_COMPOSE}")
    run(
        micromamba, "create", "--yes", "--prefix", folder / "env", "--override-channels", "-c", "conda-forge", *packages
    )


def _from_debian(folder):
    """Unpacked, since installing the package would start a server. It has one of its own from Debian 13 on."""
    lists = folder / "lists"
    (lists / "partial").mkdir(parents=True)
    apt = (require("apt-get", "promtool"), "-o", f"Dir::State::Lists={lists}", "-o", f"Dir::Cache={lists}")
    run(*apt, "update")
    run(*apt, "download", "?or(?exact-name(prometheus),?exact-name(promtool))", cwd=lists)
    for package in lists.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)
    shutil.rmtree(lists)
