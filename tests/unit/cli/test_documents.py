import codecs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.util.documents import DocumentError, load_document, parse_json, parse_yaml

DOUBLING = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
MERGING = "a0: &a0 {k: v}\n" + "".join(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 40))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 100))


@pytest.mark.parametrize("name", ["d.yaml", "d.json"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (b"\xfe\xff", "utf-16-be"),
    ],
)
def test_a_file_reads_however_it_was_saved(tmp_path, name, mark, encoding):
    (tmp_path / name).write_bytes(mark + '{"tags":\r\n  {"owner": "Zoë"}}\r\n'.encode(encoding))
    assert load_document(tmp_path / name) == {"tags": {"owner": "Zoë"}}


def test_json_is_read_as_json(tmp_path):
    (tmp_path / "d.json").write_text('{\n\t"rate": 1e-3\n}')
    assert load_document(tmp_path / "d.json") == {"rate": 0.001}


def test_ordinary_anchors_and_merges_work():
    text = "requests: &small {cpu: 1, memory: 1Gi}\nlimits: {<<: *small, cpu: 2}\nsame: *small"
    small = {"cpu": 1, "memory": "1Gi"}
    assert parse_yaml(text, "t") == {"requests": small, "limits": small | {"cpu": 2}, "same": small}


REFUSED = {
    "retries: 1\ntags: {}\nretries: 2": "line 3: the key 'retries' is given twice, first on line 1",
    "pod:\n  tolerations:\n  - {key: a, 'key': b}": "'key' is given twice",
    "1: a\n0x1: b": "given twice",
    "a: &a {}\nb: {<<: *a, <<: *a}": "'<<' is given twice",
    "retries: 1\n---\nretries: 2": "expected a single document",
    DOUBLING: "aliases expand to more than 1 MiB",
    MERGING: "aliases expand",
    f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 20}]": "aliases expand",
    "a: &a [*a]": "aliases expand",
    CHAIN: "deeper than 64",
    "[" * 100_000: "deeper than 64",
    "- " * 100_000: "deeper than 64",
    "a: !!bool maybe": "maybe",
    "a: 2026-13-45": "month",
    "a: !!python/object:os.system x": "constructor",
}


@pytest.mark.parametrize("text", REFUSED, ids=range(len(REFUSED)))
def test_yaml_that_would_be_misread_or_has_no_bounds_is_refused(text):
    with pytest.raises(DocumentError, match=f"cannot read t as YAML: .*{REFUSED[text]}"):
        parse_yaml(text, "t")


@pytest.mark.parametrize(
    "text", ['{"a": {"b": 1, "b": 2}}', '{"a": NaN}', "[" * 65 + "]" * 65, "[" * 100_000], ids=len
)
def test_so_is_such_json(text):
    with pytest.raises(DocumentError, match=r"given twice|not a JSON number|deeper than 64"):
        parse_json(text, "t")


PIECES = [*"[]{}:,-?\n 'a1=", "&a ", "*a", "<<: ", "!!set ", "!!int ", "!!timestamp ", "!!binary ", "1:1"]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_is_read_or_refused_by_name(text):
    try:
        parse_yaml(text, "the source")
    except DocumentError as error:
        assert "the source" in str(error)  # noqa: PT017
