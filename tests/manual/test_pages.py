"""What can be checked in the manual with no server. `make manual` runs its commands."""

import re
from urllib.parse import urlsplit

import click
import pytest
import yaml

from headway.cli.main import main
from headway.cli.parameters import ListByDefault
from headway.rules.compiler import DEFAULT_CHAINS, check_push
from tests.manual.pages import PAGES, ROOT, anchors, blocks, code_spans, links

each_page = pytest.mark.parametrize("page", PAGES)


@each_page
def test_links_lead_to_files_and_headings(page):
    for link in map(urlsplit, links(page)):
        if not link.scheme:
            target = (ROOT / page).parent / link.path if link.path else ROOT / page
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in anchors(target), link.geturl()


@each_page
def test_the_source_files_that_are_named_exist(page):
    for path in code_spans(page):
        if re.fullmatch(r"(\w+/)+\w+\.py", path):
            assert any((ROOT / top / path).exists() for top in (".", "service/headway")), path


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_every_page_is_listed(index):
    listed = {((ROOT / index).parent / urlsplit(link).path).resolve() for link in links(index)}
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} - {ROOT / index} <= listed


@each_page
def test_the_commands_and_options_that_are_named_exist(page):
    shell = "\n".join(block.text for block in blocks(page) if block.language == "sh")
    for text in (*code_spans(page), *shell.replace("\\\n", "").splitlines()):
        if called := re.match(r"headway ([a-z][^#|(]*)", text):
            words, command, context = called[1].split(), main, click.Context(main)
            while words and isinstance(command, click.Group) and words[0] != "--help":
                is_list = isinstance(command, ListByDefault) and words[0].startswith("-")
                command = command.get_command(context, "list" if is_list else words.pop(0))
                assert command, text
            known = {name for each in command.params for name in each.opts + each.secondary_opts}
            assert {word for word in words if word.startswith("--")} <= known | {"--help"}, text


def _whole(snippet):
    """A chain, or a part of one with the rest filled in. None for other YAML."""
    if "nodes" in snippet:
        return snippet
    if "promote" in snippet:
        return yaml.safe_load(DEFAULT_CHAINS["main"]) | snippet
    if not all(isinstance(node, dict) and "type" in node for node in snippet.values()):
        return None
    routes = [node.get("next", []) for node in snippet.values()]
    ends = [end for to in routes for end in (to.values() if isinstance(to, dict) else [to])]
    names = [name for end in ends for name in ([end] if isinstance(end, str) else end)]
    rest = {name: {"type": "save_telemetry"} for name in names}
    return {"start": next(iter(snippet)), "nodes": rest | snippet}


def _chains(page):
    for block in blocks(page):
        # As text, a key such as `true` or `on` stays what was typed.
        snippet = block.language == "yaml" and yaml.load(block.text, yaml.BaseLoader)
        if snippet and (chain := _whole(snippet)):
            source = block.text
            if chain is not snippet:
                source = yaml.safe_dump(_whole(yaml.safe_load(block.text)))
            yield chain.get("name", "main"), source


@pytest.mark.parametrize("page", [page for page in PAGES if any(_chains(page))])
def test_the_chains_can_be_pushed(page):
    chains = list(_chains(page))
    for name, source in chains:
        check_push(DEFAULT_CHAINS | dict(chains) | {name: source}, {}, {"critical": 9})
