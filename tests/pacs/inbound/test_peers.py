import pytest

from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.peers import Caller, load_peers

ARCHIVE = '[[archives]]\nname = "a"\nurl = "https://pacs.example"\n'


@pytest.mark.parametrize(
    ("peers", "cause"),
    [
        ("[[callers]\n", "not TOML: .*line 1"),
        ('[callers]\nae_title = "A"', r"callers: write each one under \[\[callers\]\]"),
        ('[[callers]]\naetitle = "A"', "callers #1, aetitle: there is no such setting"),
        ('[[callers]]\nae_title = "SEVENTEEN_LETTERS"', "callers #1, ae_title"),
        ('[[callers]]\nae_title = "A"\naddresses = ["pacs"]', "addresses #1: must be an IP"),
        ('[[callers]]\nae_title = "A"\naddresses = "192.0.2.7"', "A calls from another machine"),
        ('[listener.tls]\ncertificate_file = "none.pem"', "there is no file .*none.pem"),
        ('[listener.tls]\ncertificate_file = "peers.toml"', "not PEM"),
        (ARCHIVE * 2, "2 archives are named a"),
        (ARCHIVE + 'password = "hunter2"', "archives #1: `username` and `password` go together"),
    ],
)
def test_a_mistake_is_named_and_no_secret_shown(settings, cause):
    with pytest.raises(CxrTriageError, match=cause) as raised:
        load_peers(settings)
    assert "hunter2" not in raised.value.message


def test_a_file_as_notepad_saves_it(settings):
    settings.peers_file.write_text(ARCHIVE, "utf-8-sig", newline="\r\n")
    assert load_peers(settings).archives[0].name == "a"
    settings.peers_file.write_text(ARCHIVE, "utf-16")
    with pytest.raises(CxrTriageError, match="Save it as UTF-8"):
        load_peers(settings)


def test_a_callers_addresses():
    local, remote = Caller(ae_title="A"), Caller(ae_title="A", addresses="192.0.2.7/24")
    hosts = ("127.0.0.1", "::1", "192.0.2.9", "::ffff:192.0.2.9", "198.51.100.1")
    assert [local.calls_from(host) for host in hosts] == [True, True, False, False, False]
    assert [remote.calls_from(host) for host in hosts] == [False, False, True, True, False]
