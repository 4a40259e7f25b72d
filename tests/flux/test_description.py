import pytest

import flux
from flux.validation.description import describe
from tests.flux.conftest import GRAPH

SECRET = "hunter2"


def test_the_graph_and_the_origin_of_each_setting(project):
    document = project.configured(
        "COUNT.limit: '7'",
        "count.weight.the: 2",
        "myapp.colours: [red]",
        defaults={"topology.workers": 2},
        overrides=["count.label=x"],
        forced={"topology.drain.secs": 1},
    )
    lines = {" ".join(line.split()) for line in describe(document).splitlines()}
    assert lines >= {
        "Topology t, in 2 workers",
        "words spout 1 task parts.Words",
        "words -> count SHUFFLE default(text, length)",
        "count.limit 7 t.flux:2",
        "count.weight.the 2 t.flux:3",
        'myapp.colours ["red"] t.flux:4',
        'count.label "x" -c count.label',
        "count.login null default",
        "topology.workers 2 default of this command",
        "topology.drain.secs 1.0 command line",
    }


@pytest.mark.parametrize(
    "line",
    [
        f"count.login: {SECRET}",
        f"myapp.db.password: {SECRET}",
        f"myapp.apiKey: {SECRET}",
        f"myapp.auth_token: [{SECRET}]",
        f"myapp.db: {{user: me, pwd: {SECRET}}}",
        f"myapp.url: postgres://me:a/b@{SECRET}@db.example/x",
        f"myapp.url: https://api.example/?q=1&access_token={SECRET}",
        f"myapp.headers: ['Authorization=Bearer {SECRET}']",
    ],
)
def test_secrets_are_masked(project, line):
    text = describe(project.configured(line))
    assert SECRET not in text
    assert "********" in text


@pytest.mark.parametrize(
    "line",
    [
        f"count.login: [{SECRET}]",
        f"count.limit: http://me:{SECRET}{'x' * 90}@proxy.example",
        f"count.limit: {{password: {SECRET}}}",
        f"my.password: '{SECRET}",
        f"my.password: *{SECRET}",
        f"my.password: !{SECRET}",
        f"my.password: !!int {SECRET}",
        f"my.password: {SECRET}: x",
    ],
)
def test_errors_never_quote_a_secret(project, line):
    with pytest.raises(flux.FluxError) as caught:
        flux.validate(project.configured(line))
    assert SECRET not in str(caught.value)


def test_nor_does_a_bad_override_or_a_components_exception(project):
    tool = f"parts.Tool\n    configMethods: [{{name: withPassword, args: [{SECRET}]}}]"
    overrides = [f"my.password:{SECRET}", f"my.token=[{SECRET}"]
    errors = project.errors(project.read(GRAPH.replace("parts.Count", tool), overrides=overrides))
    assert len(errors) == 3
    assert SECRET not in "".join(errors)
