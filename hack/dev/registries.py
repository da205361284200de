"""The development cluster's image registries, and the chart's values for builds that use them."""

import json

from hack.dev import builders, images, nodes
from hack.dev.api import Api, Object

SECRET = "rollyard-builds"


def prepare_builds(namespace: str, values: Object) -> Object:
    """The chart's `builds`. It also puts the registry's login into the namespaces that `values` serve."""
    node = nodes.choose()
    bases, output = node.registry_for_pods(), node.build_registry()
    if output.user:
        login = {"auths": {output.address: {"username": output.user, "password": output.password}}}
        secret = {"kind": "Secret", "type": "kubernetes.io/dockerconfigjson", "metadata": {"name": SECRET}}
        for served in values.get("namespaces") or [{"name": namespace}]:
            if (api := Api(served["name"])).find("Namespace", served["name"]):
                api.apply(secret | {"stringData": {".dockerconfigjson": json.dumps(login)}})
    addresses = sorted({bases.address, output.address})
    return {
        "repository": f"{output.address}/builds",
        "secretName": SECRET if output.user else "",
        "image": images.ensure("builder"),
        "plainHTTP": addresses,
        "mirrors": dict.fromkeys(("localhost", node.registry()), bases.address),
        "extraEgress": [
            {"to": [{"ipBlock": {"cidr": f"{host}/32"}}], "ports": [{"port": int(port)}]}
            for host, port in (address.split(":") for address in addresses)
        ],
    }


def publish(name: str) -> str:
    """Pushes a development image, and returns what a Dockerfile that is built in the cluster calls it."""
    image = images.build(name)
    for reference in (image, f"{image.rpartition(':')[0]}:dev"):
        builders.choose().push(image, reference.replace("localhost", nodes.choose().registry(), 1))
    return image
