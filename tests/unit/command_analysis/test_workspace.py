import pytest

from signoff.processors.command_analysis.paths import configures_agent, holds_credentials
from signoff.processors.command_analysis.syntax import Word
from signoff.processors.command_analysis.workspace import workspace


@pytest.mark.parametrize(
    ("root", "cwd", "path", "place"),
    [
        ("", "/srv/shop", "/srv/shop/src/a.py", "src/a.py"),
        ("", "/srv/shop", "/srv/shop", "."),
        ("", "/srv/shop", "/srv/shop-old/a.py", "/srv/shop-old/a.py"),
        ("", "/srv/shop", "/srv/shop/../a.py", "/srv/a.py"),
        ("/srv/shop", "/srv/shop/web", "../api/a.py", "api/a.py"),
        ("/srv/shop", "/etc", "hosts", "/etc/hosts"),
        ("/srv/shop", "", "../a", "/srv/a"),
        ("", "", ".claude/worktrees/fix/src/a.py", "src/a.py"),
        ("", "", ".claude/worktrees/fix/../../settings.json", ".claude/settings.json"),
        ("", "/srv/shop/.claude/worktrees/fix", "a.py", "a.py"),
        ("", "/srv/shop/.claude/worktrees/fix", "/srv/shop/a.py", "a.py"),
        ("", "/srv/shop", "/srv/other/.claude/worktrees/fix/a.py", "/srv/other/.claude/worktrees/fix/a.py"),
        ("", "C:\\Users\\ann\\shop", "C:/Users/ann/shop/a.py", "a.py"),
        ("", "", "/srv/shop/a.py", "/srv/shop/a.py"),
    ],
)
def test_a_path_is_placed_from_the_projects_root(root, cwd, path, place):
    assert workspace(root, cwd).place(path) == place


def test_the_root_a_home_and_system_folders_are_never_a_workspace():
    folders = "/ // ~ /root /home /home/ann /Users/ann/ /home/ann/.ssh /etc/nginx /usr/lib /var/lib/x /tmp C:/Users/ann"
    for folder in [*folders.split(), "/srv/shop/../..", "/home/ann/.claude/worktrees/x", "$HOME"]:
        assert not workspace(folder, "").holds("a"), folder
        assert not workspace("", folder).holds(f"{folder}/a"), folder
    for folder in ["/app", "/home/ann/shop", "/root/shop", "/usr/src/app", "/var/www/shop", "/tmp/build", "~/shop"]:
        assert workspace("", folder).holds(f"{folder}/a"), folder


def test_files_that_configure_an_agent():
    for path in [".claude", "web/.claude/settings.json", ".mcp.json", ".vscode/mcp.json", "~/.codex/config.toml"]:
        assert configures_agent(path), path
    for path in ["src/mcp.py", "docs/claude/a.md", "CLAUDE.md", "settings.json", ".github/dependabot.yml"]:
        assert not configures_agent(path), path


def test_files_that_hold_credentials():
    for path in [
        ".dev.vars",
        "ci/db.env",
        ".env_test",
        "a.tfstate.backup",
        "gcp-credentials.json",
        "~/.tool/auth.json",
    ]:
        assert holds_credentials(Word(path)), path
    for path in [".env.example", "example.env", "secrets.example.yaml", "src/secrets.py", "tokens.json", "src/auth"]:
        assert not holds_credentials(Word(path)), path
