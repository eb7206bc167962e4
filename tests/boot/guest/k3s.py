#!/usr/bin/python3
"""Stands in for the k3s program: reads a worker's settings as k3s does, then runs containerd and a kubelet.

Like k3s, it unpacks those programs first if it is an archive that holds them. Else they are on the PATH.
It refuses settings that it does not know. The lab's API server has no /cacerts, so the CA comes from a file.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

SETTINGS = Path("/etc/rancher/k3s")
STATE = Path("/var/lib/rancher/k3s/agent")
PROGRAMS = Path("/var/lib/rancher/k3s/data/current/bin")
CA = Path("/etc/lab/ca.crt")
VERSION = Path("/etc/lab/k3s-version")
RUNTIME = Path("/etc/lab/containerd.toml")
SOCKET = "/run/k3s/containerd/containerd.sock"
KNOWN = {"server", "token", "node-name", "node-ip", "node-external-ip", "node-label", "node-taint"}
KNOWN |= {"kubelet-arg", "flannel-iface", "selinux", "pause-image"}


def unpack() -> None:
    if not PROGRAMS.exists():
        PROGRAMS.mkdir(parents=True)
        if zipfile.is_zipfile(sys.argv[0]):
            with zipfile.ZipFile(sys.argv[0]) as archive:
                for name in filter(lambda name: name.startswith("bin/"), archive.namelist()):
                    os.chmod(archive.extract(name, PROGRAMS.parent), 0o755)
        else:
            (PROGRAMS / "containerd").symlink_to(shutil.which("containerd") or sys.exit("there is no containerd"))
    os.environ["PATH"] = f"{PROGRAMS}:{os.environ['PATH']}"


def read_settings() -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for file in [SETTINGS / "config.yaml", *sorted(SETTINGS.glob("config.yaml.d/*.yaml"))]:
        settings |= yaml.safe_load(file.read_text())
    if unknown := settings.keys() - KNOWN:
        sys.exit(f"unknown settings: {sorted(unknown)}")
    if interface := settings.get("flannel-iface"):
        subprocess.run(["ip", "link", "show", "dev", interface], check=True)
    return settings


def bootstrap_kubeconfig(settings: dict[str, Any]) -> dict[str, Any]:
    token = re.fullmatch(r"K10([0-9a-f]{64})::([a-z0-9]{6}\.[a-z0-9]{16})", settings["token"])
    if not token or token[1] != hashlib.sha256(CA.read_bytes()).hexdigest():
        sys.exit("the token is malformed, or pins another CA")
    return {
        "clusters": [{"name": "k3s", "cluster": {"server": settings["server"], "certificate-authority": str(CA)}}],
        "users": [{"name": "k3s", "user": {"token": token[2]}}],
        "contexts": [{"name": "k3s", "context": {"cluster": "k3s", "user": "k3s"}}],
        "current-context": "k3s",
    }


def start_containerd(selinux: bool) -> None:
    config = STATE / "containerd.toml"
    config.write_text(f"{RUNTIME.read_text()}enable_selinux = {json.dumps(selinux)}\n")
    containerd = subprocess.Popen(["containerd", "-c", config, "-a", SOCKET, "--root", STATE / "containerd"])
    while not os.path.exists(SOCKET):
        if containerd.poll() is not None:
            sys.exit("containerd ended")
        time.sleep(0.1)
    for archive in sorted(STATE.glob("images/*.tar*")):
        images = subprocess.Popen(["zstdcat", "--force", archive], stdout=subprocess.PIPE)
        subprocess.run(["ctr", "-a", SOCKET, "-n", "k8s.io", "images", "import", "-"], stdin=images.stdout, check=True)


def listed(setting: str | list[str]) -> list[str]:
    return [setting] if isinstance(setting, str) else setting


def kubelet_flags(settings: dict[str, Any]) -> list[str]:
    flags = {
        "bootstrap-kubeconfig": STATE / "bootstrap.kubeconfig",
        "kubeconfig": STATE / "kubelet.kubeconfig",
        "cert-dir": STATE / "pki",
        "container-runtime-endpoint": f"unix://{SOCKET}",
        "hostname-override": settings.get("node-name"),
        "node-ip": settings.get("node-ip"),
        "node-labels": ",".join(listed(settings.get("node-label", []))),
        "register-with-taints": ",".join(settings.get("node-taint", [])),
        "fail-swap-on": "false",
    }
    own = [f"--{name}={value}" for name, value in flags.items() if value]
    return own + [f"--{flag}" for flag in settings.get("kubelet-arg", [])]


def agent() -> None:
    settings = read_settings()
    unpack()
    STATE.mkdir(parents=True, exist_ok=True)
    (STATE / "bootstrap.kubeconfig").write_text(json.dumps(bootstrap_kubeconfig(settings)))
    # Where k3s keeps the certificate. The link leads nowhere until the kubelet has one.
    certificate = STATE / "client-kubelet.crt"
    if not certificate.is_symlink():
        certificate.symlink_to("pki/kubelet-client-current.pem")
    start_containerd(settings.get("selinux", False))
    os.execvp("kubelet", ["kubelet", *kubelet_flags(settings)])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--version"]:
            print(f"k3s version {VERSION.read_text().strip()} (stand-in)")
        case ["agent"]:
            agent()
        case ["ctr", *arguments]:
            unpack()
            os.execvp("ctr", ["ctr", *arguments])
        case other:
            sys.exit(f"unexpected arguments: {other}")
