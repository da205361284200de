"""From a store's variables and options to obstore's settings, alike in a pod and on a user's machine."""

import re
from collections.abc import Mapping

# The variables that mean the same on any machine, each with obstore's key for it. A later one wins.
VARIABLES = {
    "s3": {
        "AWS_ACCESS_KEY_ID": "access_key_id",
        "AWS_SECRET_ACCESS_KEY": "secret_access_key",
        "AWS_SESSION_TOKEN": "session_token",
        "AWS_DEFAULT_REGION": "region",
        "AWS_REGION": "region",
        "AWS_ENDPOINT": "endpoint",
        "AWS_ENDPOINT_URL": "endpoint",
        "AWS_ENDPOINT_URL_S3": "endpoint",
        "AWS_ALLOW_HTTP": "allow_http",
        "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "virtual_hosted_style_request",
        "AWS_REQUEST_PAYER": "request_payer",
        "AWS_SERVER_SIDE_ENCRYPTION": "server_side_encryption",
        "AWS_SSE_KMS_KEY_ID": "sse_kms_key_id",
    },
    "gs": {"GOOGLE_SERVICE_ACCOUNT_KEY": "service_account_key"},
    "az": {
        "AZURE_STORAGE_ACCOUNT_NAME": "account_name",
        "AZURE_STORAGE_ACCOUNT_KEY": "account_key",
        "AZURE_STORAGE_ACCESS_KEY": "account_key",
        "AZURE_STORAGE_SAS_KEY": "sas_key",
        "AZURE_STORAGE_SAS_TOKEN": "sas_key",
        "AZURE_STORAGE_ENDPOINT": "endpoint",
        "AZURE_CLIENT_ID": "client_id",
        "AZURE_CLIENT_SECRET": "client_secret",
        "AZURE_TENANT_ID": "tenant_id",
    },
}
PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}

_PREFIX = re.compile(r"^(aws|google|azure_storage|azure)_")
_ALIASES = {"endpoint_url": "endpoint", "access_key": "account_key", "sas_token": "sas_key"}
_S3_ONLY = ("region", "default_region")


def options_for(scheme: str, variables: Mapping[str, str], options: Mapping[str, str]) -> dict[str, str]:
    """None of another cloud's. An option wins over a variable, however either is spelled."""
    found = {
        key: value for name, key in VARIABLES[scheme].items() if (value := variables.get(name, "").strip())
    }
    foreign = tuple(prefix.lower() for other, prefix in PREFIXES.items() if other != scheme)
    given = {}
    for key, value in options.items():
        name = _PREFIX.sub("", key.lower())
        if not key.lower().startswith(foreign) and (scheme == "s3" or name not in _S3_ONLY):
            found.pop(_ALIASES.get(name, name), None)
            given[key.lower()] = value
    return found | given
