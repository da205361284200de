"""The real obstore client against a scripted server."""

import random
import ssl
import subprocess

import pytest

from rollyard.storage.store import Store, StoreError, StoreRefused, is_outage
from tests.support.s3_server import scripted_s3

URI = "s3://bucket/key"
DATA = random.Random(1).randbytes(30_000)


@pytest.fixture
def server():
    with scripted_s3() as running:
        yield running


async def test_a_conflict_is_retried_and_not_taken_for_an_object(server):
    server.errors = [(409, "ConditionalRequestConflict")]
    assert await server.store().put_if_absent(URI, b"mine")
    server.errors = [(409, "ConditionalRequestConflict")]
    assert not await server.store().put_if_absent(URI, b"later")
    assert await server.store().get(URI) == b"mine"


async def test_a_store_that_ignores_conditional_writes_is_found_out_each_time(server):
    for _ in range(2):
        await server.store().check_conditional_writes("s3://bucket/a")
    server.conditional = False
    for folder in "ab":
        with pytest.raises(StoreRefused, match="ignores conditional writes"):
            await server.store().check_conditional_writes(f"s3://bucket/{folder}")


async def test_a_download_goes_on_from_each_break(server, tmp_path):
    server.objects["/bucket/key"], server.cut_after = DATA, 3000
    await server.store().download(URI, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == DATA
    assert [asked for _, asked in server.requests].count(None) == 1


async def test_a_download_never_joins_two_versions(server):
    server.objects["/bucket/key"], server.cut_after = DATA, 3000
    chunks = server.store().stream(URI)
    await anext(chunks)
    server.objects["/bucket/key"] = DATA[::-1]
    with pytest.raises(StoreError, match="replaced during the download"):
        _ = [chunk async for chunk in chunks]


async def test_a_download_that_gets_nowhere_is_an_outage(server):
    server.objects["/bucket/key"], server.cut_after = DATA, 0
    with pytest.raises(StoreError) as raised:
        await server.store().get(URI)
    assert is_outage(raised.value)


async def test_the_timeout_limits_silence_and_not_the_whole_body(server):
    server.objects["/bucket/key"], server.pause = DATA, 0.1
    assert await server.store(timeout="2s").get(URI) == DATA
    assert len(server.requests) == 1


async def listing(store):
    return [uri async for uri in store.list("s3://bucket/folder")]


@pytest.mark.parametrize("call", [lambda store: store.get(URI), lambda store: store.put(URI, b""), listing])
@pytest.mark.parametrize(
    ("status", "code", "passes"),
    [
        (403, "SignatureDoesNotMatch", False),
        (404, "NoSuchBucket", False),
        (400, "AuthorizationHeaderMalformed", False),
        (301, "PermanentRedirect", False),
        (400, "RequestTimeout", True),
        (429, "SlowDown", True),
    ],
)
async def test_only_a_permanent_answer_is_a_refusal(server, call, status, code, passes):
    server.errors = [(status, code)] * 10
    with pytest.raises(StoreError) as raised:
        await call(server.store())
    assert is_outage(raised.value) == passes


@pytest.mark.parametrize(
    "options",
    [
        {"colour": "red"},
        {"timeout": "soon"},
        {"allow_http": "false"},
        {"endpoint": "127.0.0.1:9"},
        {"access_key_id": "dummy\n"},
        {"region": "a", "aws_region": "b"},
        {"conditional_put": "disabled"},
    ],
)
async def test_a_bad_option_is_a_refusal(server, options):
    with pytest.raises(StoreRefused):
        await server.store(**options).put_if_absent(URI, b"")


async def test_any_of_the_http_client_s_options_can_be_given(server):
    assert await server.store(user_agent="me", aws_allow_http="true", http1_only="true").find(URI) is None


async def test_a_certificate_is_refused_until_it_is_trusted(server, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        [*request.split(), *extensions, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    endpoint = f"https://127.0.0.1:{server.server_port}"
    with pytest.raises(StoreRefused, match="root_certificate"):
        await server.store(endpoint=endpoint).find(URI)
    assert await server.store(endpoint=endpoint, root_certificate=certificate.read_text()).find(URI) is None


async def test_a_file_in_place_of_a_folder_is_a_refusal(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreRefused, match="check the path"):
        await Store().put(f"file://{tmp_path}/file/key", b"")
