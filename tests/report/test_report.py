import json
import re
from html.parser import HTMLParser

import ruleengine
from tests import shapes, synthetic
from tests.programs import EXAMPLE, F4, all_reduce, module


def test_the_graph_has_edges_and_buckets():
    lines = (
        all_reduce("%x", "%a"),
        all_reduce("%y", "%b"),
        f"%p = stablehlo.power %x, %c : {F4}",
        all_reduce("%z", "%p"),
    )
    dot = ruleengine.optimize(module(*lines, outputs="xyz")).report.to_dot()
    assert re.findall(r"\d -> \d", dot) == ["0 -> 2"]
    assert re.findall(r"line (\d)", dot[dot.index("subgraph") :]) == ["3", "4"]


def test_the_graph_follows_loops_and_calls():
    nodes = ruleengine.optimize(EXAMPLE).report.graph.nodes
    waits = {(node.kind, nodes[other].kind) for node in nodes for other in node.waits_for}
    assert {("reduce_scatter", "all_gather"), ("all_reduce", "reduce_scatter")} <= waits
    assert all(other < number for number, node in enumerate(nodes) for other in node.waits_for)


def test_joins_keep_every_dependency_in_few_edges():
    report = ruleengine.optimize(shapes.each_after_all_before(400), numerics="exact").report
    data = report.to_dict()
    waits = [node["waits_for"] for node in data["collectives"]] + data["joins"]
    assert sum(map(len, waits)) < 200 * 200 / 10
    for last in (200, 399):
        reached = list(waits[last])
        for number in reached:
            reached += waits[number]
        assert {number for number in reached if number < 400} == set(range(200))
        assert data["collectives"][last]["step"] == 2
    assert report.to_dot().count("[shape=point]") == len(data["joins"]) > 0
    assert tags_of(report.to_html()).count("path") == 1


def test_json_holds_the_figures():
    data = json.loads(ruleengine.optimize(EXAMPLE).report.to_json())
    assert (data["before"]["launches"], data["after"]["launches"], len(data["collectives"])) == (
        58,
        3,
        19,
    )
    assert data["groupings"][0]["rows"] == [list(range(8))]


def tags_of(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(page)
    return tags


def test_names_from_the_program_stay_text():
    nasty = "<img src=x onerror=alert(1)>"
    kind = f'tensor<4x!a.b<"{nasty}">>'
    odd = (
        f'%z = "tf.DTensorAllReduce"(%odd, %g) {{device_type = "x", reduce_op = "{nasty}"}} : '
        f"({kind}, tensor<2x2xi32>) -> {kind}\n"
    )
    text = (
        synthetic.dtensor(2)
        .replace("@main(", f"@main(%odd: {kind}, ")
        .replace("%r0_0 =", odd + "%r0_0 =")
    )
    report = ruleengine.optimize(text, name=nasty).report
    page = report.to_html()
    assert page.count("&lt;img src=x") >= 4
    assert {"img", "script", "src", "href", "onerror"}.isdisjoint(tags_of(page))
    assert f'<\\"{nasty}\\">' in report.to_dot()


def test_the_page_stays_small_with_thousands_of_collectives():
    for text in (synthetic.dtensor(200, 20), synthetic.dtensor(1, 3000)):
        assert len(tags_of(ruleengine.optimize(text).report.to_html())) < 20_000
