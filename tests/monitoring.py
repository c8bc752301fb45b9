"""Throwaway Prometheus, VictoriaMetrics and Alertmanager servers, on loopback."""

import contextlib
import json
import shutil
import subprocess
import time
import urllib.request

from tests.databases import free_port

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def prometheus(folder, samples=(), config=None, rules=()):
    """`samples` are (series, value, time), and become its past."""
    if samples:
        (folder / "past").write_text("".join(f"{name} {value} {at}\n" for name, value, at in samples) + "# EOF\n")
        fill = ["tsdb", "create-blocks-from", "--max-block-duration=48h", "openmetrics", "past", "data"]
        subprocess.run([_program("promtool"), *fill], cwd=folder, check=True, capture_output=True)
    (folder / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": list(rules)}]}))
    (folder / "prometheus.yml").write_text(json.dumps({"rule_files": ["rules.yml"], **(config or {})}))
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--rules.alert.resend-delay=200ms"]
    with _serving(folder, [_program("prometheus"), *options], "--web.listen-address", "/-/ready") as url:
        yield url


@contextlib.contextmanager
def victoria_metrics(folder, samples):
    command = [_program("victoria-metrics"), "-storageDataPath=data"]
    with _serving(folder, command, "-httpListenAddr", "/health") as url:
        lines = "".join(f"{name} {value} {at * 1000}\n" for name, value, at in samples)
        _direct.open(f"{url}/api/v1/import/prometheus", lines.encode()).close()

        def stored():
            _direct.open(f"{url}/internal/force_flush").close()
            with _direct.open(f'{url}/api/v1/export?match[]={{__name__!=""}}') as exported:
                return sum(len(json.loads(line)["values"]) for line in exported) == len(samples)

        _wait(stored, folder)
        yield url


@contextlib.contextmanager
def alertmanager(folder, receivers):
    """`receivers` is the YAML of that section, which must name one `pocketops`."""
    route = "route: {receiver: pocketops, group_by: [alertname], group_wait: 0s, group_interval: 200ms}"
    (folder / "alertmanager.yml").write_text(f"{route}\n{receivers}\n")
    options = ["--config.file=alertmanager.yml", "--storage.path=silences", "--cluster.listen-address="]
    program = _program("prometheus-alertmanager", "alertmanager")
    with _serving(folder, [program, *options], "--web.listen-address", "/-/ready") as url:
        yield url


@contextlib.contextmanager
def _serving(folder, command, listen, ready):
    address = f"127.0.0.1:{free_port()}"
    with open(folder / "log", "a") as log:
        process = subprocess.Popen([*command, f"{listen}={address}"], cwd=folder, stdout=log, stderr=log)
    try:
        _wait(lambda: _direct.open(f"http://{address}{ready}").close() is None, folder)
        yield f"http://{address}"
    finally:
        process.kill()
        process.wait()


def _wait(condition, folder):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if condition():
                return
        time.sleep(0.05)
    raise RuntimeError(f"a server never became ready:\n{(folder / 'log').read_text()}")


def _program(*names):
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    raise RuntimeError(f"{names[0]} is not installed; scripts/test installs it")
