"""Drives the simulated API with Hetzner's own client. Usage: official_client.py ENDPOINT TOKEN"""

import sys
from collections.abc import Callable
from typing import Any

from hcloud import APIException, Client
from hcloud.images import Image
from hcloud.locations import Location
from hcloud.server_types import ServerType
from hcloud.servers import CreateServerResponse

client = Client(api_endpoint=sys.argv[1], token=sys.argv[2], poll_interval=0.05)


def create(name: str, server_type: str = "cx23", **options: Any) -> CreateServerResponse:
    options.setdefault("image", Image(name="debian-12"))
    options.setdefault("location", Location(name="fsn1"))
    return client.servers.create(name, ServerType(name=server_type), **options)


def refusal(call: Callable[[], object]) -> object:
    try:
        call()
    except APIException as error:
        return error.code
    return None


def reads_the_catalogue() -> None:
    arm = client.server_types.get_by_name("cax21")
    assert arm and (arm.architecture, arm.cores, arm.memory) == ("arm", 4, 8)
    assert [place.location.name for place in arm.locations or []] == ["fsn1", "nbg1", "hel1"]
    assert len(client.locations.get_all()) == 6


def builds_a_snapshot_and_boots_it() -> None:
    key = client.ssh_keys.create("builder", "ssh-ed25519 AAAA")
    builder = create("builder", "cax11", ssh_keys=[key])
    assert builder.root_password is None
    builder.action.wait_until_finished()
    builder.server.enable_rescue(type="linux64").action.wait_until_finished()
    builder.server.reset().wait_until_finished()
    builder.server.shutdown().wait_until_finished()
    builder.server.create_image(labels={"role": "node"}).action.wait_until_finished()
    builder.server.delete().wait_until_finished()
    assert refusal(builder.server.reload) == "not_found"

    [image] = client.images.get_all(label_selector="role=node", architecture=["arm"], sort=["created:desc"])
    assert (image.name, image.status) == (None, "available")
    assert refusal(lambda: create("wrong-architecture", "cx23", image=image)) == "invalid_input"
    assert create("from-snapshot", "cax11", image=image).root_password


def attaches_a_stopped_server_to_a_subnet() -> None:
    [network] = client.networks.get_all(name="cluster")
    [firewall] = client.firewalls.get_all(name="nodes")
    [group] = client.placement_groups.get_all(name="spread")
    created = create("private", start_after_create=False, firewalls=[firewall], placement_group=group)
    created.action.wait_until_finished()
    server = created.server
    server.attach_to_network(network, ip_range="10.0.2.0/24").wait_until_finished()
    assert refusal(lambda: server.attach_to_network(network)) == "server_already_attached"
    server.power_on().wait_until_finished()
    server.reload()
    assert server.status == "running"
    assert [attachment.ip for attachment in server.private_net or []] == ["10.0.2.2"]
    assert server.location and server.location.network_zone == "eu-central"


def pages_and_selects() -> None:
    for number in range(60):
        create(f"many-{number}", labels={"many": "", "third": str(number % 3)})
    for selector, count in [("many", 60), ("third=1", 20), ("third in (0, 2)", 40), ("many,third!=0", 40), ("!many", 2)]:
        assert len(client.servers.get_all(label_selector=selector)) == count, selector


def is_refused_bad_orders() -> None:
    assert refusal(lambda: create("many-0")) == "uniqueness_error"
    assert refusal(lambda: create("under_score")) == "invalid_input"
    assert refusal(lambda: create("a", "cx22")) == "invalid_input"
    assert refusal(lambda: create("a", "cax11", location=Location(name="ash"))) == "invalid_input"
    assert refusal(lambda: create("a", labels={"version": "v1.34+k3s1"})) == "invalid_input"
    assert refusal(lambda: create("a", user_data="x" * (32 * 1024 + 1))) == "invalid_input"
    assert refusal(lambda: create("a", "cx53")) == "resource_unavailable"
    assert refusal(Client(api_endpoint=sys.argv[1], token="wrong").servers.get_all) == "unauthorized"


reads_the_catalogue()
builds_a_snapshot_and_boots_it()
attaches_a_stopped_server_to_a_subnet()
pages_and_selects()
is_refused_bad_orders()
