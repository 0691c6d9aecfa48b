import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from cxr_triage.accounts.keys import create_first_key, create_key, identify_key, revoke_key
from cxr_triage.accounts.principal import Role
from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cli import build_cli
from cxr_triage.errors import CxrTriageError


def test_a_key_from_the_command_line_works_until_it_is_revoked(anonymous, settings):
    def keys(*arguments):
        environment = {"CXR_TRIAGE_DATA_DIR": str(settings.data_dir)}
        result = CliRunner().invoke(build_cli(["keys"]), ["keys", *arguments], env=environment)
        assert result.exit_code == 0, result.output
        return result.stdout

    (key,) = keys("create", "[bold]pacs", "--role", "Integration").splitlines()
    headers = {"Authorization": f"bearer {key}"}
    assert anonymous.get("/api/v1/cases", headers=headers).status_code == 200
    assert "[bold]pacs" in keys("list")
    assert key not in keys("list")
    files = [path for path in settings.data_dir.iterdir() if path.is_file()]
    assert not any(key.encode() in path.read_bytes() for path in files)

    keys("revoke", "[bold]pacs")
    assert anonymous.get("/api/v1/cases", headers=headers).json()["code"] == "invalid_key"


@pytest.mark.every_database
def test_namesakes_are_revoked_by_id(database):
    with database.writing() as session:
        old, new = (create_key(session, "pacs", Role.INTEGRATION, actor="cli") for _ in range(2))
        with pytest.raises(CxrTriageError, match="ids: 1, 2"):
            revoke_key(session, "pacs", actor="cli")
        revoke_key(session, "1", actor="cli")
    with database.reading() as session:
        assert identify_key(session, old) is None
        assert identify_key(session, new).actor == "key:pacs#2"
        actions = session.scalars(select(AuditEvent.action).order_by(AuditEvent.id)).all()
    assert actions == ["key.created", "key.created", "key.revoked"]


@pytest.mark.every_database
def test_there_is_one_first_key_ever(database):
    with database.writing() as session:
        assert identify_key(session, create_first_key(session, actor="service")).role == "admin"
        revoke_key(session, "admin", actor="cli")
        assert create_first_key(session, actor="service") is None


@pytest.mark.parametrize("name", ["", " ", "12", "two\nlines", "x" * 65])
def test_a_name_that_would_mislead_is_refused(database, name):
    with pytest.raises(CxrTriageError, match="name is"), database.writing() as session:
        create_key(session, name, Role.ADMIN, actor="cli")
