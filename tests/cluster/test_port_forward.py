"""The CLI's and the client's own way to the bundled store."""

from rollyard.client.connection import connect
from tests.cluster.harness import until


async def test_the_port_forward_outlives_the_stores_pod(private_release, monkeypatch):
    release = private_release(name="forward")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-the-users-own-account")
    uri = f"{release.tenant['store']['url']}/note"
    async with connect(kubeconfig=str(release.kubeconfig), retry_for=180) as connection:
        await connection.retried(lambda: connection.store.put(uri, b"before"))
        uid = release.get("Pod", "rollyard-store-0")["metadata"]["uid"]
        release.delete("Pod", "rollyard-store-0", 1)
        until(
            lambda: (release.find("Pod", "rollyard-store-0") or {}).get("metadata", {}).get("uid") != uid,
            "it to go",
        )
        await connection.retried(lambda: connection.store.put(uri, b"after"))
        assert await connection.store.get(uri) == b"after"
