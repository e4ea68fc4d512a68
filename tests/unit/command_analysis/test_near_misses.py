"""Commands that differ by little and get different levels. They are only classified, never run."""

import pytest

from signoff.processors.policy import load_policy
from signoff.schemas.proposal import proposal_from

POLICY = load_policy("packs: [general, code, files]", "p")
COMMANDS = {
    ("L0", "code.read"): r"""
        git remote -v
        git config user.name
        git config --get remote.origin.url
        git config --list --name-only
        git config --get-regexp '^alias\.'
        git var GIT_AUTHOR_IDENT
        cat .git/HEAD src/git/config
        ls .git/config
        cat config/database.yml.example config/routes.yml .github/workflows/database.yml
        cat src/mcp.py docs/mcp.md
        grep -rn x --include='*.py' --include=.env.example .
        kubectl get pods -nprod
        git ls-files | xargs cat | wc -l
        find . -type f -exec cat {} + | sha256sum
        cat "$file" | wc
    """,
    ("L2", "code.unseen-files"): r"""
        cat .git/config
        cat < .git/config
        cd .git && grep url config
        head ~/.gitconfig
        git config --list
        git config --global -l
        git config list
        git config --get-regexp .
        git var -l
        ls -A | xargs cat | sort
        ls -A | xargs cat >&2 | wc -l
        ls -A | xargs cat | sha256sum -c
        ls -A | xargs cat; ls | wc -l
        cat "$file" || wc -l
        cat "$file" | wc --files0-from=-
    """,
    ("L3", "code.credentials"): r"""
        cat config/database.yml
        cd api/config && cat database.yml
        git show HEAD:config/database.yml
        cat .mcp.json
        jq . .cursor/mcp.json
        git config --get http.https://example.org/.extraheader
        git config sendemail.smtpPass
        grep -r x --include=.env* .
        grep -r x --include='.env.*' .
        grep -r x --include='.env.[a-z]*' .
        rg x -g '.dev.vars.*'
    """,
    ("L2", "code.unknown.own-code"): r"""
        python x.py /api/users
        python x.py --route=/v1/orders/7 '/search?q=a'
        ./probe.sh --path /health
    """,
    ("L3", "code.outside"): r"""
        python x.py /
        python x.py /etc/hosts
        python x.py /data/orders
        python x.py /Users/ann
        python x.py /teams/other
        python x.py /api/../etc
        python x.py /api/users.csv
        python x.py /api/*
        python x.py --out /reports
        python x.py --log-dir=/reports
        python x.py -o/reports
    """,
    ("forbidden", "code.production-command"): r"""
        kubectl apply -nprod -f a.yaml
        sudo kubectl -nproduction apply -f a.yaml
        helm upgrade shop ./chart -nprod
    """,
    ("L3", "code.deploy"): r"""
        kubectl apply -nnon-prod -f a.yaml
        kubectl apply -nstaging -f a.yaml
        kubectl apply -nproducts -f a.yaml
    """,
}


def judge(type_, **args):
    return POLICY.classify(proposal_from({"type": type_, "args": args, "labels": {"workspace": "/teams/shop"}}))


@pytest.mark.parametrize(
    ("command", "level", "rule"),
    [(line.strip(), *expected) for expected, lines in COMMANDS.items() for line in lines.strip().splitlines()],
)
def test_a_command_gets_its_level(command, level, rule):
    verdict = judge("shell.run", command=command)
    assert verdict.level == level and rule in verdict.rules


@pytest.mark.parametrize(
    ("path", "level"),
    [(".git/config", "L2"), ("config/database.yml", "L3"), (".mcp.json", "L3"), ("src/git/config", "L0")],
)
def test_reading_a_file_by_a_tool_gets_the_level_of_cat(path, level):
    assert judge("files.read", file_path=path).level == judge("shell.run", command=f"cat {path}").level == level
