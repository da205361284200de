import re

import pytest

from hack import docgen

ROOT = docgen.DOCS.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(docgen.DOCS.rglob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link's file and anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@every_page
def test_generated_tables_match_the_code(page):
    assert docgen.regenerated(page.read_text()) == page.read_text(), "run `make generate`"


@pytest.mark.parametrize(("name", "page"), [("outcomes", "outcomes.md"), ("commands", "cli.md")])
def test_the_reference_has_the_generated_table(name, page):
    assert docgen.block(name) in (docgen.DOCS / "reference" / page).read_text()


@every_page
def test_links_lead_to_a_file_and_a_heading_in_it(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


@every_page
def test_every_row_is_in_a_table(page):
    tables = re.findall(r"(?:^\|.*\n)+", prose(page), re.MULTILINE)
    assert [table for table in tables if not re.match(r".*\n\| ---", table)] == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {file for file, _ in links(readme)} == {readme}


def test_the_architecture_names_only_files_that_exist():
    paths = re.findall(r"\b[a-z]+/[\w/]+\.py", (docgen.DOCS / "architecture.md").read_text())
    missing = {path for path in paths if not (ROOT / "operator/rollyard" / path).exists()}
    assert len(paths) > 10
    assert missing == {"operator/__init__.py"}  # which it says must not exist
