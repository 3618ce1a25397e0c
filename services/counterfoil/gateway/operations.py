"""The API as one table. Routes, their parsing and the OpenAPI document all come from it."""

import logging
from http import HTTPStatus

from counterfoil.gateway import (
    actions,
    authority,
    holding,
    links,
    previewing,
    proving,
    reviewing,
    runs,
    subscribing,
    updates,
)
from counterfoil.gateway.operation import Operation
from counterfoil.log.port import LogUnavailable
from counterfoil.metrics import PROBLEMS
from counterfoil_events.refusals import Refusal
from counterfoil_events.views import Problem

OPERATIONS = [
    Operation("POST /v1/actions", actions.propose, updates.of_proposal),
    Operation("GET /v1/actions", actions.search),
    Operation("GET /v1/actions/{id}", actions.get, updates.of_action),
    Operation("GET /v1/actions/{id}/evidence", actions.evidence),
    Operation("GET /v1/actions/{id}/preview", previewing.preview),
    Operation("POST /v1/actions/{id}/approve", actions.approve),
    Operation("POST /v1/actions/{id}/reject", actions.reject),
    Operation("POST /v1/actions/{id}/cancel", actions.cancel),
    Operation("POST /v1/actions/{id}/reconcile", actions.reconcile),
    Operation("POST /v1/actions/{id}/release", actions.release),
    Operation("POST /v1/actions/{id}/undo", actions.undo),
    Operation("POST /v1/actions/{id}/claim", holding.claim),
    Operation("POST /v1/actions/{id}/keep-alive", holding.keep_alive),
    Operation("POST /v1/actions/{id}/end", holding.end),
    Operation("POST /v1/actions/{id}/question", holding.question),
    Operation("POST /v1/actions/{id}/answer", holding.answer),
    Operation("POST /v1/cancellations", actions.cancel_key),
    Operation("GET /v1/run", runs.get),
    Operation("POST /v1/run/undo", runs.undo),
    Operation("GET /v1/me", authority.me),
    Operation("POST /v1/console-links", links.link),
    Operation("GET /v1/actors", authority.actors),
    Operation("POST /v1/actors", authority.add_actor),
    Operation("POST /v1/tokens", authority.replace_token),
    Operation("POST /v1/token-withdrawals", authority.withdraw_token),
    Operation("POST /v1/grants", authority.grant),
    Operation("POST /v1/delegations", authority.delegate),
    Operation("POST /v1/revocations", authority.revoke),
    Operation("GET /v1/policy", authority.policy),
    Operation("POST /v1/policy", authority.apply_policy),
    Operation("POST /v1/resumptions", authority.resume),
    *proving.OPERATIONS,
    *reviewing.OPERATIONS,
    *subscribing.OPERATIONS,
]


def problem(error: Exception) -> Problem:
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, LogUnavailable):
        refusal = Refusal("unavailable", "the log cannot be reached")
    else:
        logging.getLogger("counterfoil").error("an operation broke", exc_info=error)
        refusal = Refusal("internal", "the gateway could not answer")
    PROBLEMS.labels(refusal.code).inc()
    action = refusal.facts.get("action")
    return Problem(
        title=HTTPStatus(refusal.status).phrase,
        status=refusal.status,
        code=refusal.code,
        detail=refusal.detail,
        remedy=refusal.remedy,
        advice=action.advice if action else refusal.advice,
        action=action,
    )
