"""A model's key works however an editor saved it, and what cannot be a key is named at once."""

import asyncio

import pytest

from rollyard.formats.capture import ModelConfig
from rollyard.sidecar.errors import AttemptFailed
from rollyard.sidecar.secrets import read_model_secrets
from tests.support.certificates import issue

pytestmark = pytest.mark.looptime(idle_timeout=None)

KEY = "sk-0123456789abcdef"


async def read(folder, *mounted, **fields):
    return await read_model_secrets(
        folder, ModelConfig(name="m", base_url="u", mounted=list(mounted), **fields)
    )


async def read_model_key(folder):
    return (await read(folder, "key")).key


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["", "\n", "\r\n", " \r\n\r\n", "\xa0"])
async def test_a_key_is_read_as_it_was_saved(tmp_path, encoding, end):
    (tmp_path / "key").write_bytes((KEY + end).encode(encoding))
    assert await read_model_key(tmp_path) == KEY


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (f"{KEY}\r\nOTHER=1".encode(), "several lines"),
        (f"\u200b{KEY}".encode(), "U+200B"),
        (f"{KEY}\xe9".encode("latin-1"), "not printable ASCII"),
        (KEY.encode() * 1000, "longer than"),
    ],
    ids=["lines", "zero-width", "latin-1", "long"],
)
async def test_what_cannot_be_a_key_is_named_and_not_shown(tmp_path, data, said):
    (tmp_path / "key").write_bytes(data)
    with pytest.raises(AttemptFailed) as raised:
        await read_model_key(tmp_path)
    failure = raised.value.failure
    assert (failure.outcome, said in failure.message, KEY in failure.message) == ("SetupFailed", True, False)


async def test_a_secret_that_comes_late_is_waited_for(tmp_path):
    assert await read(tmp_path) == await read_model_secrets(tmp_path, None)
    asyncio.get_running_loop().call_later(60, (tmp_path / "key").write_text, KEY)
    assert await read_model_key(tmp_path) == KEY


async def test_a_header_and_a_bundle_of_certificates_are_read_as_they_were_saved(tmp_path):
    issue(tmp_path)
    bundle = f"# Főtanúsítvány\n{(tmp_path / 'ca.pem').read_text()}".replace("\n", "\r\n")
    (tmp_path / "ca.pem").write_bytes(bundle.encode("utf-16"))
    (tmp_path / "header-X-Key").write_bytes(f"{KEY}\r\n".encode("utf-8-sig"))
    found = await read(tmp_path, "ca.pem", "header-X-Key", secret_headers=["X-Key"])
    assert found.headers == {"X-Key": KEY}
    assert "test authority" in str(found.trust.get_ca_certs())


@pytest.mark.parametrize("text", ["", KEY])
async def test_an_authority_that_is_no_certificate_is_named(tmp_path, text):
    (tmp_path / "ca.pem").write_text(text)
    with pytest.raises(AttemptFailed, match="names no certificate"):
        await read(tmp_path, "ca.pem")
