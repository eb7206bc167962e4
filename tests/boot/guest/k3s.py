#!/usr/bin/python3
"""Stands in for the k3s program: reads a worker's settings as k3s does, then runs containerd and a kubelet.

It refuses settings that it does not know. The lab's API server has no /cacerts, so the CA comes from a file.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

SETTINGS = Path("/etc/rancher/k3s")
STATE = Path("/var/lib/rancher/k3s/agent")
CA = Path("/etc/lab/ca.crt")
VERSION = Path("/etc/lab/k3s-version")
SOCKET = "/run/containerd/containerd.sock"
KNOWN = {"server", "token", "node-name", "node-ip", "node-external-ip", "node-label", "node-taint"}
KNOWN |= {"kubelet-arg", "flannel-iface"}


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


def start_containerd() -> None:
    config = "/repository/tests/boot/guest/containerd.toml"
    containerd = subprocess.Popen(["containerd", "--config", config, "--root", STATE / "containerd"])
    while not os.path.exists(SOCKET):
        if containerd.poll() is not None:
            sys.exit("containerd ended")
        time.sleep(0.1)
    for archive in sorted(STATE.glob("images/*")):
        unpack = "zstdcat" if archive.suffix == ".zst" else "cat"
        images = subprocess.Popen([unpack, archive], stdout=subprocess.PIPE)
        subprocess.run(["ctr", "--namespace=k8s.io", "images", "import", "-"], stdin=images.stdout, check=True)


def kubelet_flags(settings: dict[str, Any]) -> list[str]:
    flags = {
        "bootstrap-kubeconfig": STATE / "bootstrap.kubeconfig",
        "kubeconfig": STATE / "kubelet.kubeconfig",
        "cert-dir": STATE / "pki",
        "container-runtime-endpoint": f"unix://{SOCKET}",
        "hostname-override": settings["node-name"],
        "node-ip": settings.get("node-ip"),
        "node-labels": ",".join(settings.get("node-label", [])),
        "register-with-taints": ",".join(settings.get("node-taint", [])),
        "fail-swap-on": "false",
    }
    own = [f"--{name}={value}" for name, value in flags.items() if value]
    return own + [f"--{flag}" for flag in settings.get("kubelet-arg", [])]


def agent() -> None:
    settings = read_settings()
    (STATE / "bootstrap.kubeconfig").write_text(json.dumps(bootstrap_kubeconfig(settings)))
    # Where k3s keeps the certificate. The link leads nowhere until the kubelet has one.
    certificate = STATE / "client-kubelet.crt"
    if not certificate.is_symlink():
        certificate.symlink_to("pki/kubelet-client-current.pem")
    start_containerd()
    os.execvp("kubelet", ["kubelet", *kubelet_flags(settings)])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--version"]:
            print(f"k3s version {VERSION.read_text().strip()} (stand-in)")
        case ["agent"]:
            agent()
        case other:
            sys.exit(f"unexpected arguments: {other}")
