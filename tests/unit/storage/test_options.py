"""A pod has the store's Secret as its environment, and the client reads it: both must come to one store."""

import pytest

from rollyard.client.stores import NamespaceStore
from rollyard.storage.store import Store

S3 = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key\n", "AWS_REGION": "secrets"}
AZURE = {"AZURE_STORAGE_ACCOUNT_NAME": "account", "AZURE_STORAGE_ACCOUNT_KEY": "YQ=="}


@pytest.mark.parametrize(
    ("root", "secret", "options", "expected"),
    [
        ("s3://b", S3, {"aws_region": "chart"}, {"region": "chart", "secret_access_key": "key"}),
        (
            "s3://b",
            S3 | {"AWS_ENDPOINT_URL_S3": "http://127.0.0.1:1"},
            {},
            {"endpoint": "http://127.0.0.1:1"},
        ),
        (
            "s3://b",
            S3 | {"AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true"},
            {},
            {"virtual_hosted_style_request": "true"},
        ),
        (
            "s3://b",
            S3 | {"AWS_SERVER_SIDE_ENCRYPTION": "aws:kms", "AWS_SSE_KMS_KEY_ID": "k"},
            {},
            {"region": "secrets"},
        ),
        ("s3://b", S3 | {"AWS_REQUEST_PAYER": "true"}, {}, {"request_payer": "true"}),
        (
            "az://b",
            AZURE | S3,
            {"region": "x", "aws_endpoint": "http://127.0.0.1:1"},
            {"account_name": "account"},
        ),
        ("az://b", AZURE, {"azure_storage_account_name": "chart"}, {"account_name": "chart"}),
    ],
)
def test_the_client_and_the_pod_get_the_same_settings(monkeypatch, root, secret, options, expected):
    client = NamespaceStore(options, secret, None)._connect(root)
    for name, value in secret.items():
        monkeypatch.setenv(name, value)
    pod = Store(options)._connect(root)
    assert (client.config, client.client_options) == (pod.config, pod.client_options)
    assert pod.config.items() >= expected.items()
    assert ("allow_http" in pod.client_options) == ("endpoint" in expected)
