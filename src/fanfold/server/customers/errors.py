"""Errors as a customer gets them. The operator's name runs, agents, files and settings."""

import logging

from fanfold.server.problems import Problem, problem_of

log = logging.getLogger("fanfold")

_LATER = "send this again in a moment"
_UNAVAILABLE = f"the service is not available; {_LATER}"
_FAILED = "something went wrong on our side"
_DETAILS = {
    "conversation_busy": f"an earlier message is still being answered; {_LATER}",
    "changed_run": "this message_id belongs to another message; send this one with a new id",
    "cancelled": "the answer was cancelled",
    "too_many_runs": f"the service is busy; {_LATER}",
    "run_busy": f"the service is busy; {_LATER}",
    "taken_over": f"the answer was interrupted; {_LATER}",
    "interrupted": f"the answer was interrupted; {_LATER}",
    "stopping": f"the service is restarting; {_LATER}",
}


def for_customer(error: BaseException) -> Problem:
    """Convert the error of a refused request to one that a customer may see.

    What is wrong with the request itself is told as it is.
    """
    problem = problem_of(error)
    if problem.code in _DETAILS or problem.status_code >= 500:
        return of_turn(problem)
    if problem.code == "too_large":  # without the advice to change a setting
        return Problem(413, problem.code, problem.detail.partition(";")[0])
    return problem


def of_turn(problem: Problem) -> Problem:
    """Convert the error of an unfinished turn to one that a customer may see.

    No word of its cause is passed on, so the log gets it.
    """
    status, code, headers = problem.status_code, problem.code, problem.headers
    if code in _DETAILS:
        return Problem(status, code, _DETAILS[code], headers)
    if problem.detail not in (_UNAVAILABLE, _FAILED):
        log.warning("a customer's request failed: %s", problem.detail)
    if status == 503:
        return Problem(503, "unavailable", _UNAVAILABLE, headers)
    return Problem(500, "failed", _FAILED)
