"""The Dockerfile's steps, followed by hand in an empty folder."""

import re
import shlex
import shutil
import sys

from tests.services.cache import run
from tests.services.processes import CHECKOUT, clean_environment


def test_the_install_steps_give_a_pinned_program_that_writes_nothing(tmp_path):
    build, final = re.split(r"^FROM .*", (CHECKOUT / "Dockerfile").read_text(), flags=re.MULTILINE)[1:]
    source, prefix, home = tmp_path / "source", tmp_path / "prefix", tmp_path / "home"
    source.mkdir()
    home.mkdir()
    in_context = re.findall(r"^!(.+)", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE)
    env = {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}
    build = build.replace("/opt/schedwatch", str(prefix)).replace("$EXTRAS", "")
    for step, *words in map(shlex.split, filter(None, build.splitlines())):
        if step == "RUN":
            # Compiling every dependency would double the time.
            run(sys.executable, *words[1:], cwd=source, env=env | {"PIP_COMPILE": "false"})
        for name in words[:-1] if step == "COPY" else ():
            assert name in in_context
            (shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy)(CHECKOUT / name, source / words[-1])
    shutil.rmtree(source)

    assert re.search(r"^USER [1-9]\d*:", final, re.MULTILINE)
    installed = run(sys.executable, "-m", "pip", "--python", prefix, "freeze", cwd=home, env=env).splitlines()
    pinned = [line.partition(";")[0] for line in (CHECKOUT / "constraints.txt").read_text().splitlines()]
    assert [each for each in installed if each not in pinned and not each.startswith("schedwatch")] == []
    bare = {"HOME": str(home), "TMPDIR": str(home), "PYTHONDONTWRITEBYTECODE": "1"}
    program, example = prefix / "bin" / "schedwatch", CHECKOUT / "examples" / "apiserver-outage"
    assert "apiserver_unreachable" in run(program, "diagnose", "--format", "html", example, cwd=home, env=bare)
    servers = "import schedwatch.watching, pipeline.stream.worker, connectors.sources.kubernetes.sources"
    run(prefix / "bin" / "python", "-c", servers, cwd=home, env=bare)
    assert list(home.iterdir()) == []
