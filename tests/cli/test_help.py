import pytest
from typer.testing import CliRunner

from cxr_triage.cli import COMMANDS, build_cli


def show_help(command):
    result = CliRunner().invoke(build_cli([command]), [command, "--help"])
    assert result.exit_code == 0
    return result.output


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    assert "Usage" in show_help(command)


@pytest.mark.parametrize(
    "command",
    ["adapt", "calibrate", "denoise", "evaluate", "predict", "pretrain", "submit", "train"],
)
def test_a_repeatable_argument_is_marked_once(command):
    assert show_help(command).count("...") == 1
