"""Which stored bundle serves and which is the candidate. Every change is audited."""

from contextlib import suppress

import numpy as np
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.database import Database, now
from cxr_triage.errors import CxrTriageError
from cxr_triage.lifecycle.shelf import Shelf
from cxr_triage.lifecycle.tables import ModelState
from cxr_triage.triage import Bundle, BundleError, Triage, load_bundle
from cxr_triage.triage.preprocessing import INPUT_SIZE

# Each event's detail names the bundles.
ACTIONS = {
    "model.installed": "Installed",
    "model.configured": "Set by CXR_TRIAGE_BUNDLE",
    "model.added": "Added as the candidate",
    "model.withdrawn": "Withdrawn",
    "model.compared": "Compared",
    "model.promoted": "Promoted",
    "model.rolled_back": "Rolled back",
}


def read_state(database: Database) -> ModelState:
    with database.reading() as session:
        return session.get_one(ModelState, 1)


def load_serving(shelf: Shelf) -> Bundle:
    """A store without a bundle first gets the one in the settings, or else the shipped one."""
    serving_id = read_state(shelf.database).serving_id or _install(shelf)
    try:
        return shelf.load(serving_id)
    except BundleError:
        with suppress(BundleError):
            if (at_hand := load_bundle(shelf.settings.bundle)).id == serving_id:
                shelf.put(at_hand, "service")
        return shelf.load(serving_id)


def follow_setting(shelf: Shelf) -> None:
    """For a server's start: serve CXR_TRIAGE_BUNDLE, if it names another bundle than it did."""
    if shelf.settings.bundle is None:
        return
    bundle, state = load_bundle(shelf.settings.bundle), read_state(shelf.database)
    if not state.served or bundle.id == state.setting_id:
        return
    _admit(shelf, bundle, "service")
    with shelf.database.writing() as session:
        state = _lock_state(session)
        if bundle.id not in (state.setting_id, state.serving_id):
            _serve(session, state, [*state.served, bundle.id], "service", "model.configured")
        state.setting_id = bundle.id


def add_candidate(shelf: Shelf, bundle: Bundle, actor: str) -> bool:
    """Store a bundle and run it in shadow, in place of any other. False if it serves already."""
    _admit(shelf, bundle, actor)
    if not read_state(shelf.database).served:
        _install(shelf)
    with shelf.database.writing() as session:
        state = _lock_state(session)
        if bundle.id not in (state.serving_id, state.candidate_id):
            _set_candidate(state, bundle.id)
            audit(session, actor, "model.added", detail=bundle.id)
        return bundle.id == state.candidate_id


def withdraw_candidate(database: Database, actor: str, expected_id: str | None = None) -> str:
    with database.writing() as session:
        state = _lock_state(session)
        candidate_id = require_candidate(state, expected_id)
        _set_candidate(state, None)
        audit(session, actor, "model.withdrawn", detail=candidate_id)
    return candidate_id


def promote(session: Session, serving_id: str, candidate_id: str, actor: str) -> None:
    """For a trial that the candidate has just passed against this serving bundle."""
    state = _lock_state(session)
    require_pair(state, serving_id, candidate_id)
    _serve(session, state, [*state.served, candidate_id], actor, "model.promoted")


def roll_back(shelf: Shelf, actor: str, serving_id: str | None = None) -> str:
    """Serve the bundle before this one. `serving_id` keeps a second click from going two back."""
    before = read_state(shelf.database)
    if serving_id not in (None, before.serving_id):
        raise _overtaken()
    if before.previous_id is None:
        message = "No bundle served before this one."
        raise CxrTriageError("no_earlier_bundle", message, status=409)
    shelf.load(before.previous_id)  # No process could follow to a damaged one.
    with shelf.database.writing() as session:
        state = _lock_state(session)
        if state.served != before.served:
            raise _overtaken()
        _serve(session, state, state.served[:-1], actor, "model.rolled_back")
    return before.previous_id


def require_candidate(state: ModelState, expected_id: str | None = None) -> str:
    if expected_id not in (None, state.candidate_id):
        raise _overtaken()
    if state.candidate_id is None:
        message = "There is no candidate. Add one with `cxr-triage models add FOLDER`."
        raise CxrTriageError("no_candidate", message, status=409)
    return state.candidate_id


def require_pair(state: ModelState, serving_id: str, candidate_id: str) -> None:
    if (state.serving_id, state.candidate_id) != (serving_id, candidate_id):
        raise _overtaken()


def describe_role(state: ModelState, bundle_id: str) -> str:
    roles = {
        state.previous_id: "previous",
        state.candidate_id: "candidate",
        state.serving_id: "serving",
    }
    return roles.get(bundle_id, "stored")


def _install(shelf: Shelf) -> str:
    bundle = load_bundle(shelf.settings.bundle)
    _admit(shelf, bundle, "service")
    with shelf.database.writing() as session:
        state = _lock_state(session)
        if not state.served:  # Processes that start together all come this far.
            state.served = [bundle.id]
            state.setting_id = bundle.id if shelf.settings.bundle else None
            audit(session, "service", "model.installed", detail=bundle.id)
        return state.served[-1]


def _admit(shelf: Shelf, bundle: Bundle, actor: str) -> None:
    try:
        triage = Triage(bundle)
        triage.decide(triage.network.run(np.eye(INPUT_SIZE, dtype=np.uint8)).evidence)
    except Exception as error:  # ONNX Runtime's errors share no base.
        message = f"The network of bundle {bundle.id} cannot run here ({type(error).__name__})."
        raise BundleError("bundle_damaged", message) from None
    shelf.put(bundle, actor)


def _serve(session: Session, state: ModelState, served: list[str], actor: str, action: str) -> None:
    audit(session, actor, action, detail=f"{served[-1]} in place of {state.serving_id}")
    state.served = served
    if state.candidate_id == served[-1]:
        _set_candidate(state, None)


def _set_candidate(state: ModelState, bundle_id: str | None) -> None:
    state.candidate_id = bundle_id
    state.candidate_since = state.shadowed_until = now() if bundle_id else None


def _lock_state(session: Session) -> ModelState:
    return session.get_one(ModelState, 1, with_for_update=True)


def _overtaken() -> CxrTriageError:
    message = "The serving bundle or the candidate changed meanwhile, so nothing was done."
    return CxrTriageError("models_changed", message, status=409)
