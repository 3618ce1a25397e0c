"""Who finds which actions, a page at a time."""


def keys(actor, **query):
    page = actor.get("/v1/actions", **query)
    assert not page["behind"]
    return [action["key"] for action in page["items"]]


def test_each_lists_only_what_they_may_see(scene):
    scene.agent.propose(scene.read("read"))
    scene.agent.propose(scene.email("email"))
    viewers = {
        "proposer": (scene.agent, ["read", "email"]),
        "admin": (scene.admin, ["read", "email"]),
        "auditor": (scene.add("auditor", "person", "auditor"), ["read", "email"]),
        "approver": (scene.lead, ["email"]),
        "an agent with the approver's role": (scene.add("robot", "agent", "lead"), []),
        "colleague": (scene.add("colleague", "agent", "support"), []),
        "subscriber": (scene.add("subscriber", "service", "subscriber"), []),
    }
    for who, (actor, seen) in viewers.items():
        assert keys(actor, principal=scene.agent.name) == seen, who


def test_pages_give_each_action_once_oldest_first(scene):
    for key in "edcba":
        scene.agent.propose(scene.read(key))
    pages, after = [], ""
    for _ in range(3):
        page = scene.agent.get("/v1/actions", limit=2, after=after)
        pages.append("".join(action["key"] for action in page["items"]))
        after = page["next"]
    assert (pages, after) == (["ed", "cb", "a"], None)


def test_filters_combine_and_their_values_stay_data(scene):
    odd = "' OR 1=1 -- %&é"
    scene.agent.propose(scene.read(odd) | {"run": "r"})
    scene.agent.propose(scene.email("email", run="r"))
    scene.operation("lost", cut="after")
    scene.agent.propose(scene.credit("lost"))
    assert keys(scene.agent, key=odd) == keys(scene.agent, run="r", outcome="executed") == [odd]
    assert keys(scene.agent, status="pending") == keys(scene.agent, tool="send_email") == ["email"]
    assert keys(scene.agent, stale=True) == ["lost"]
    assert keys(scene.agent, key="%") == []
