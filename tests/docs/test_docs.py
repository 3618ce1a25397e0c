"""Every page under docs/ runs, and the reference pages name all that the code has."""

import re
from pathlib import Path

import pytest

from counterfoil.gateway.operations import OPERATIONS
from counterfoil.log.topics import NEVER_FORGETS
from counterfoil_events.policy import Policy, Role
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.tool import Tool, Verdicts
from counterfoil_projections.outcomes import ActionOutcome
from tests.docs import diagram, reference
from tests.docs.runner import run_page

ROOT = Path(__file__).parents[2]
PAGES = sorted(ROOT.glob("docs/*.md"))


def fields(*models):
    return [field.alias or name for model in models for name, field in model.model_fields.items()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_work(page, tmp_path, request):
    run_page(page.read_text("utf-8"), tmp_path, lambda: request.getfixturevalue("kafka"))


@pytest.mark.parametrize(
    "wrong",
    [
        "```sh\nfalse\ntrue\n```",
        "```sh\ntrue  # exit 4\n```",
        "```python\nraise SystemExit(1)\n```",
        "```sh\necho pending\n```\n```text output\nsettled\n```",
        "```toml\nnmae = 'shop'\n```",
    ],
)
def test_a_wrong_example_fails(wrong, tmp_path):
    in_place_of_a_ledger = "```sh serves=8470\npython -m http.server --bind 127.0.0.1 8470\n```"
    with pytest.raises((AssertionError, Refusal), match=r"failed:\n(false|true|raise)|was not printed|nmae"):
        run_page(f"{wrong}\n{in_place_of_a_ledger}", tmp_path, None)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("policy.md", fields(Policy, Role, Tool, Verdicts)),
        ("http.md", [operation.route for operation in OPERATIONS] + fields(Proposal)),
        ("kafka.md", fields(ActionOutcome) + [f"{name}={value}" for name, value in NEVER_FORGETS.items()]),
    ],
)
def test_a_reference_page_leaves_nothing_out(page, names):
    text = (ROOT / "docs" / page).read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_state_diagram_is_current():
    page = diagram.PAGE.read_text("utf-8")
    assert page == diagram.redrawn(page), "run: python -m tests.docs.diagram"


def test_the_generated_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run: python -m tests.docs.reference"


def test_the_readme_lists_every_page_and_no_link_is_dead():
    links = {
        page: {(page.parent / link).resolve() for link in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8"))}
        for page in [ROOT / "README.md", *PAGES]
    }
    assert set(PAGES) <= links[ROOT / "README.md"]
    assert [link for found in links.values() for link in found if not link.exists()] == []
