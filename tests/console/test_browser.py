"""One module, because Playwright keeps an event loop running for as long as its browser lives."""

import re

import pytest
from playwright.sync_api import expect

from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from tests.console.browsing import NARROW, WIDE, chromium, page_of, press, sign_in
from tests.support.programs import need, npm_package

pytestmark = pytest.mark.xdist_group("embedded")
expect.set_options(timeout=20_000)
AXE = "axe-core@4.14.1"
RUN_AXE = "options => axe.run(options).then(result => result.violations)"
POLL_SOONER = "{ const later = setTimeout; window.setTimeout = (job, ms) => later(job, ms === 1000 ? 150 : ms); }"


@pytest.fixture(scope="module")
def browser():
    need("chromium", "it shows the console")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, ledger):
    """Opens a page as an actor. An error in a script, or a breach of the content security policy, fails the test."""
    contexts, errors = [], []

    def visit(actor, path="/"):
        contexts.append(browser.new_context(base_url=ledger.url, viewport=WIDE))
        page = contexts[-1].new_page()
        page.add_init_script(POLL_SOONER)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and errors.append(said.text))
        if actor:
            page.request.post("/console/sign-in", data={"token": actor.token}, headers={"origin": ledger.url})
        page.goto(path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture(scope="module")
def axe():
    cache = npm_package(*AXE.split("@"))
    return (cache / "node_modules/axe-core/axe.min.js").read_text("utf-8")


def inbox(scene):
    """The shared ledger holds other tests' actions too."""
    return f"/console/inbox?principal={scene.agent.name}"


def says_no_more_than_it_knows(page):
    assert not re.search("stopped|failed", page.inner_text("body"), re.IGNORECASE)


def test_an_approver_sees_what_is_sent_and_causes_one_effect(scene, visit):
    page = sign_in(visit(None), scene.lead.token)
    assert page.url.endswith("/console/inbox")
    page.goto(inbox(scene))
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    scene.agent.propose(scene.update("write", preconditions=[{"record": scene.account}]))
    expect(page.get_by_role("row", name='value "old" "new"')).to_be_visible()
    shown = page.inner_text(".wire")
    page.get_by_role("button", name="Approve").dblclick()
    expect(page.locator("#standing")).to_contain_text("Executed.")
    expect(page.locator("#timeline")).to_contain_text(f"Approved by {scene.lead.name}")
    [call], [_] = scene.operation("write").calls, scene.operation("write").effects
    assert f"PUT {scene.shop.url}{call.path}" in shown and f"if-match: {call.headers['if-match']}" in shown
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    assert "counterfoil-action/1" in download.value.path().read_text()


def test_of_two_approvers_the_second_is_told_the_first_decision(scene, visit):
    scene.agent.propose(scene.email("email"))
    first, second = visit(scene.lead, inbox(scene)), visit(scene.add("other", "person", "lead"), inbox(scene))
    second.route("**/inbox*", lambda route: route.fulfill(status=204))  # it has not heard the news yet
    press(first, "Approve")
    expect(first.locator("#standing")).to_contain_text("Executed.")
    press(second, "Approve")
    expect(second.get_by_role("alert")).to_contain_text(f"{scene.lead.name} approved it")
    assert len(scene.operation("email").calls) == 1


def test_a_card_stays_put_when_the_one_above_is_decided(scene, visit):
    above, _ = (scene.agent.propose(scene.email(key, key)) for key in ("above", "below"))
    page = visit(scene.lead, inbox(scene))
    buttons = page.get_by_role("button", name="Approve")
    place = buttons.nth(1).bounding_box()
    scene.lead.do("reject", above.id)
    scene.agent.propose(scene.email("new", "new"))
    expect(buttons).to_have_count(3)
    expect(buttons.first).to_be_disabled()
    assert buttons.nth(1).bounding_box() == place
    press(page.get_by_role("article", name="below"), "Reject")
    page.keyboard.type("wrong customer\n")
    expect(page.locator("#standing")).to_contain_text("rejected it (wrong customer)")


def test_a_change_that_would_move_a_control_waits_to_be_asked_for(scene, visit):
    older = scene.agent.propose(scene.email("older"))
    scene.operation("newer", cut="after")
    scene.agent.propose(scene.credit("newer"))
    page = visit(scene.admin, f"/console/queue?principal={scene.agent.name}")
    scene.operation("older", cut="after")
    scene.lead.approve(older)
    expect(page.get_by_text("This page has changed")).to_be_visible()
    expect(page.locator("#queue a")).to_have_text(["newer"])
    press(page, "Show the changes")
    expect(page.locator("#queue a")).to_have_text(["older", "newer"])


def test_a_principal_corrects_what_was_asked_for_them(scene, visit):
    person = scene.add("owner", "person", "lead", "support")
    scene.admin.post("/v1/delegations", {"person": person.name, "agent": scene.agent.name})
    asked = scene.agent.propose(scene.credit("credit", 900, on_behalf_of=person.name))
    page = visit(person, page_of(asked))
    press(page, "Correct")
    page.get_by_label("Payload").fill(f'{{"account": "{scene.account}", "amount": 9}}')
    press(page, "Propose the correction")
    expect(page.locator("#standing")).to_contain_text("Executed.")
    assert person.look(asked.id).code == "superseded"
    assert [each.body["amount"] for each in scene.shop.operation(page.url.rpartition("/")[2]).effects] == [9]


def test_revoking_opens_a_report_that_follows_the_call_to_its_end(scene, visit):
    write = scene.in_flight(scene.update("write"))
    page = visit(scene.admin, f"/console/actors?name={scene.agent.name}")
    press(page, f"Revoke support from {scene.agent.name}")
    page.get_by_role("checkbox").check()
    press(page, "Revoke it")
    expect(page.locator("#standing")).to_contain_text("1 still in flight")
    expect(page.locator("#evidence")).to_contain_text("abandoned")
    says_no_more_than_it_knows(page)
    write.proceed()
    expect(page.locator("#standing")).to_contain_text("1 executed. Still open: none")


def test_reconcile_settles_a_lost_reply_and_undo_corrects_it(scene, visit):
    credit = scene.operation("credit", cut="after")
    page = visit(scene.lead, page_of(scene.agent.propose(scene.credit("credit"))))
    expect(page.locator("#standing")).to_contain_text("Outcome unknown")
    says_no_more_than_it_knows(page)
    press(page, "Reconcile")
    expect(page.locator("#timeline")).to_contain_text(f"{scene.lead.name} asked the target: executed")
    press(page, "Undo", "Undo it")
    expect(page.locator("#standing")).to_contain_text("Executed, then corrected")
    assert (len(credit.effects), len(credit.queries), len(scene.undoing(credit.id).effects)) == (1, 1, 1)


def test_an_admin_cancels_grants_and_withdraws_a_token(scene, visit):
    credit = scene.in_flight(scene.credit("credit"))
    page = visit(scene.admin, page_of(credit))
    press(page, "Cancel", "Cancel it")
    expect(page.get_by_text("aborted", exact=True)).to_be_visible()
    assert (len(credit.cancels), credit.effects) == (1, [])

    page.goto(f"/console/actors?name={scene.agent.name}")
    press(page, "Grant a role")
    page.get_by_role("combobox").select_option("trial")
    press(page, "Grant it")
    until(lambda: "trial" in scene.agent.get("/v1/me")["roles"])
    expect(page.locator("#actors .chips")).to_contain_text("trial")
    press(page, "Withdraw token", "Withdraw it")
    expect(page.locator("#actors")).to_contain_text("token withdrawn")


def test_undoing_a_run_lists_what_stays(scene, visit):
    scene.approved(scene.email("email", run="order"))
    credit = scene.agent.propose(scene.credit("credit", run="order"))
    page = visit(scene.lead, f"/console/run?name=order&principal={scene.agent.name}")
    press(page, "Undo the run", "Undo its steps")
    expect(page.get_by_role("alert")).to_contain_text("Not undone: email")
    assert len(scene.undoing(credit.id).effects) == 1


def test_a_release_needs_a_reason_that_the_record_supports(scene, visit):
    email = scene.operation("email", cut="after")
    scene.approved(scene.email("email"))
    page = visit(scene.admin, f"/console/queue?principal={scene.agent.name}")
    press(page, "Release")
    page.get_by_label("Note").fill("The mail service keeps no record.")
    page.get_by_label("The target was asked").check()
    press(page, "Release the claim")
    expect(page.get_by_role("alert")).to_contain_text("reason_unsupported")
    page.get_by_label("The tool has no status query").check()
    press(page, "Release the claim")
    expect(page.get_by_text("Has left this list")).to_be_visible()
    page.get_by_role("link", name="email").click()
    expect(page.locator("#standing")).to_contain_text("Closed, outcome unknown")
    says_no_more_than_it_knows(page)
    assert scene.admin.look(email.id).disposition == "closed_unknown"


def test_a_link_signs_in_and_a_withdrawn_token_ends_the_open_page(scene, visit):
    page = visit(None, scene.lead.post("/v1/console-links")["path"])
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    assert page.evaluate("document.cookie") == ""
    scene.admin.post("/v1/token-withdrawals", {"actor": scene.lead.name})
    expect(page.get_by_text("Your session has ended")).to_be_visible()


def test_c16_a_hostile_payload_is_shown_whole_and_inert(scene, visit):
    markup, long = "</pre></textarea><img src=x onerror=alert(1)>", "W" * 20_000
    asked = scene.agent.propose(scene.email("'><i>key", f"{markup}\u202egnp.exe\x1b[2J{long}end"))
    page = visit(scene.lead)
    page.set_viewport_size(NARROW)
    for path in inbox(scene), page_of(asked):
        page.goto(path)
        for place in ".card pre", ".wire":
            assert f"{markup}\\u202egnp.exe\\u001b[2J{long}end" in page.inner_text(place)
        assert not page.locator("main img, main i").count() and not re.search("[\u202e\x1b]", page.content())
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_axe_finds_nothing_serious_on_any_page(scene, visit, axe):
    scene.operation("lost", cut="after", answer=Reply(500))
    lost = scene.agent.propose(scene.credit("lost", run="order"))
    scene.agent.propose(scene.credit("twin", repeat=True))
    scene.agent.propose(scene.update("write", preconditions=[{"record": scene.account}]))
    other, name = scene.add("other", "agent", "support"), scene.agent.name
    scene.admin.post("/v1/revocations", {"actor": other.name, "role": "support"})
    page, found = visit(scene.add("boss", "person", "lead", "admin")), []
    page.add_init_script(axe)
    paths = [f"{each}?principal={name}" for each in ("inbox", "queue", "search")]
    paths += [f"run?name=order&principal={name}", f"actors?name={name}", f"revocation?actor={other.name}"]
    for path in *paths, f"actions/{lost.id}", "actions/none", "enter":
        assert page.goto(f"/console/{path}").status == (404 if path == "actions/none" else 200)
        for scheme, size, rules in ("light", WIDE, {}), ("dark", NARROW, {"runOnly": ["color-contrast"]}):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size(size)
            broken = page.evaluate(RUN_AXE, rules | {"preload": False, "resultTypes": ["violations"]})
            found += [(path, scheme, each["id"]) for each in broken if each["impact"] in ("serious", "critical")]
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
    assert found == []
