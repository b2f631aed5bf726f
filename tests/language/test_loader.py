import json

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import ruleengine
from ruleengine import RuleError
from ruleengine.language import meter
from ruleengine.language.loader import LIBRARY, built_in_sets, load
from ruleengine.language.schema import json_schema
from tests import synthetic
from tests.programs import F4, TWO_SUMS, module

NEGATED = module(
    f"%x = stablehlo.negate %a : {F4}", f"%y = stablehlo.negate %x : {F4}", outputs="y"
)
TWICE = (
    "rules:\n  - name: twice\n    doc: Négation.\n    match: negate(negate(x))\n    rewrite: x\n"
)


def rule(*lines):
    """The lines start on line 3."""
    return "rules:\n  - name: mine\n" + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        (rule("match: addd(a, b)", "rewrite: a"), "3:12", "unknown op 'addd'; did you mean 'add'?"),
        (rule("match: add(a, negat(b))", "rewrite: a"), "3:19", "did you mean 'negate'?"),
        (
            rule("match: add(a, b)", "rewite: a"),
            "4:5",
            "unknown key 'rewite'; did you mean 'rewrite'?",
        ),
        (
            rule("match: all_reduce(x, ovr=g)", "rewrite: x"),
            "3:26",
            "no attribute 'ovr'; did you mean 'over'?",
        ),
        (rule("match: add(a)", "rewrite: a"), "3:12", "add takes 2 operand(s), not 1"),
        (rule("match: all_reduce(x, add)", "rewrite: x"), "3:12", "attributes go by name"),
        (
            rule("match: negate(value)", "rewrite: valu"),
            "4:14",
            "not bound by the pattern; did you mean 'value'?",
        ),
        (
            rule("match: negate(x)", "where: x.dtpye == f32", "rewrite: x"),
            "4:12",
            "did you mean 'dtype'?",
        ),
        (rule("match: all_reduce(x, by=max)", "rewrite: x"), "3:26", "did you mean 'maximum'?"),
        (rule("match: all_reduce(x, by=f)", "rewrite: all_reduce(x, by=f)"), "4:14", "needs over="),
        (
            rule("match: all_reduce(x, by=x)", "rewrite: x"),
            "3:29",
            "both a tensor and an attribute",
        ),
        (rule("match: add(a, b)", "where: a == b", "rewrite: a"), "4:12", "repeat a variable"),
        (rule("match: add(a, b)", "rewrite: a + b"), "4:14", "tensors combine through ops"),
        (
            rule("match: negate(x)", "where: not root.users", "rewrite: x"),
            "4:16",
            "belongs to one op",
        ),
        (rule("match: all_reduce(x, replica_groups=t)", "rewrite: x"), "3:26", "use over="),
        (rule("match: add(a, b", "rewrite: a"), "3:", "cannot read the expression"),
        (rule("match: negate(x)"), "2:5", "needs 'rewrite'"),
        (rule("match: negate(x)", "rewrite: x", "same: [x]"), "5:5", "does not go with"),
        (
            rule("match: negate(x)", "rewrite: x", "rewrite: x"),
            "5:5",
            "given twice, first on line 4",
        ),
        (
            rule("match: negate(x)", "rewrite: x", "numerics: reordr"),
            "5:15",
            "did you mean 'reorder'?",
        ),
        (rule("match: negate(x)", "rewrite: unpack(x)"), "4:14", "only a 'collect' rule"),
        (
            rule("match: tf.Relu(x)", "rewrite: x"),
            "3:12",
            "is an op of tf, but the rule is for stablehlo",
        ),
        (rule("matcher: finder", "rewrite: root"), "3:14", "no Python function 'finder'"),
        (TWICE + TWICE.removeprefix("rules:\n"), "6:5", "already used at"),
        ("rules:\n  - {name: mine, match: add(a, b), rewrite: a}", "2:25", "put it in quotes"),
        ("rules:\n\t- name: mine", "2:1", "spaces, not tabs"),
        ("python: gone.py\n" + TWICE, "1:9", "No such file"),
        ("format: 2\n" + TWICE, "1:9", "cannot be '2'"),
        ("- name: mine", "1:1", "must be a mapping"),
    ],
)
def test_mistakes_are_located(rule_file, text, place, cause):
    path = rule_file(text)
    with pytest.raises(RuleError) as raised:
        load(path)
    assert str(raised.value).startswith(f"{path}:{place}")
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "expression",
    [
        "__import__('os').system('true')",
        "x.__class__",
        "x.graph",
        "open('f', 'w')",
        "(lambda: 1)()",
        "9 ** 9 ** 9",
        "f'{x}'",
        "eval('1')",
    ],
)
def test_expressions_are_not_python(rule_file, expression):
    with pytest.raises(RuleError):
        load(rule_file(rule("match: negate(x)", f"where: {json.dumps(expression)}", "rewrite: x")))


@pytest.mark.parametrize(
    "guard",
    [
        "len([0] * 10000000000)",
        "len(range(10000000000))",
        "len([[[0 for a in range(999)] for b in range(999)] for c in range(999)])",
        "len([range(1000000) for k in range(1000000)])",
        "[[0] * 1000000] * 1000000 == [[0] * 1000000] * 1000000",
        "x.rank.bits",
    ],
)
def test_runaway_guards_end_at_their_line(rule_file, guard):
    path = rule_file(rule("match: negate(x)", f"where: {json.dumps(guard)}", "rewrite: x"))
    with pytest.raises(RuleError, match=r"mine\.yaml:4:13: cannot evaluate"):
        ruleengine.optimize(NEGATED, path)


@pytest.mark.parametrize("guard", ["x.value * 2 == 4", "x.value[0] == 1", "len(x.value) == 1"])
def test_a_guard_on_what_is_not_known_is_not_met(rule_file, guard):
    path = rule_file(rule("match: negate(negate(x))", f"where: {guard}", "rewrite: x"))
    assert "cannot be decided" in ruleengine.optimize(NEGATED, path).explain("mine")


def doubling(start, step):
    parts = [f"(n{k + 1} := {step.replace('n', f'n{k}')})" for k in range(40)]
    return f"[(n0 := {start}), {', '.join(parts)}]"


@pytest.mark.parametrize(
    ("rewrite", "cause"),
    [
        (doubling(9, "n * n"), "at most 4096 bits"),
        (doubling([1], "[n, n]"), "at most 8388608 steps"),
        ("fold(add, *[multiply(x, k) for k in range(1000000)])", r"builds more than 20\d+ ops"),
        ("reshape(reshape(x, shape=[4] + [1] * 100000))", "at most 256 dimensions"),
    ],
    ids=["number", "list", "ops", "rank"],
)
def test_runaway_rewrites_end_at_their_line(rule_file, rewrite, cause):
    path = rule_file(rule("match: negate(x)", f"rewrite: {json.dumps(rewrite)}"))
    with pytest.raises(RuleError, match=rf"mine\.yaml:4:15: cannot evaluate.*{cause}"):
        ruleengine.optimize(NEGATED, path)


def test_a_slow_guard_at_many_ops_ends_at_its_line(rule_file, monkeypatch):
    monkeypatch.setattr(meter, "MAX_EXCESS", 100_000)
    slow = "require: sum(k for k in range(10000 + len(root.users))) > 0"
    path = rule_file(rule("match: all_reduce(x)", slow, "message: never"))
    with pytest.raises(RuleError, match=r"mine\.yaml:4:14: .*steps over the whole input"):
        ruleengine.validate(synthetic.long_sum(20), path)
    assert ruleengine.validate(TWO_SUMS, path) == []


def test_lists_of_a_million_items_are_within_the_limits(rule_file):
    guard = "len(sum([[k] for k in range(100000)], [])) + len(range(900000)) == 1000000"
    path = rule_file(rule("match: negate(negate(x))", f"where: {json.dumps(guard)}", "rewrite: x"))
    assert ruleengine.optimize(NEGATED, path).report.fired


def test_yaml_does_not_guess(rule_file):
    text = """
parameters: {on: 1e-6, size: 1.5 KiB, word: "no"}
rules:
  - name: no
    match: negate(negate(x))
    where: [max(on, 0) < 0.001, size == 1536, word == "no", max(1, 2) == 2]
    rewrite: x
"""
    assert ruleengine.optimize(NEGATED, rule_file(text)).report.fired == {"no": 1}


@pytest.mark.parametrize(
    "data",
    [
        TWICE.replace("\n", "\r\n").encode(),
        TWICE.encode("utf-8-sig"),
        TWICE.encode("utf-16"),
        f"---\n# mine\n{TWICE}\n\n...\n".encode(),
        TWICE.replace("negate(negate(x))", "|\n      negate(\n        negate(x)\n      )").encode(),
        TWICE.replace("\n", "  \n").rstrip().encode(),
    ],
)
def test_rule_files_as_editors_save_them(tmp_path, data):
    (path := tmp_path / "règles 规则.yml").write_bytes(data)
    assert ruleengine.optimize(NEGATED, path).report.fired == {"twice": 1}


def test_target_files_as_editors_save_them(tmp_path):
    (path := tmp_path / "cible é.yaml").write_bytes(
        "copy: {latency: 1e-6 s, bandwidth: 1GB/s}\r\ncollective:\r\n  latency: 50 µs\r\n"
        "  bandwidth: .5 GiB/s".encode("utf-8-sig")
    )
    assert ruleengine.optimize(TWO_SUMS, target=path).report.before.seconds == pytest.approx(
        100e-6, rel=0.01
    )
    path.write_text(
        "copy: {latency: 1 us, bandwidth: 0 GB/s}\ncollective: {latency: 5, bandwidth: 1 GB/s}"
    )
    with pytest.raises(ruleengine.InputError, match=r"1:34: 'bandwidth' must be a rate"):
        ruleengine.optimize(TWO_SUMS, target=path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)),
            "aliases expanded",
        ),
        ("rules: " + "[" * 100_000, "nests more than|maximum nesting depth"),
        ("rules: " + "[" * 40 + "]" * 40, "nests more than"),
        (rule("match: " + "negate(" * 90 + "x" + ")" * 90, "rewrite: x"), "may nest at most"),
        (rule("match: " + "(" * 9000, "rewrite: x"), "cannot read"),
        ("#" * (5 << 20), "larger than 4 MiB"),
    ],
    ids=["aliases", "unclosed", "yaml", "pattern", "brackets", "size"],
)
def test_limits(rule_file, text, cause):
    with pytest.raises(RuleError, match=cause):
        load(rule_file(text))


@pytest.mark.parametrize(
    ("python", "cause"),
    [
        ("def finder(graph):\n    yield 1 / 0", r"mine\.py:2:1: finder raised ZeroDivisionError"),
        ("def finder(graph):\n    raise SystemExit(3)", r"mine\.py:2:1: finder raised SystemExit"),
        ("def finder(graph):\n    while True: yield {}", r"mine\.py:1:1: .* yields more than"),
        ("def finder(graph):\n    return [3]", "must yield dicts"),
        ("def finder(graph)\n    pass", r"mine\.py:1:1: SyntaxError"),
        ("\nimport no_such_module", r"mine\.py:2:1: ModuleNotFoundError"),
    ],
)
def test_faults_in_python_are_located(rule_file, python, cause):
    with pytest.raises(RuleError, match=cause):
        ruleengine.optimize(
            NEGATED,
            rule_file("python: mine.py\n" + rule("matcher: finder", "rewrite: root"), python),
        )


def test_an_edited_file_is_read_again(rule_file):
    assert load(rule_file(TWICE)).rules[0].name == "twice"
    assert load(rule_file(TWICE.replace("twice", "again"))).rules[0].name == "again"


PIECES = [
    "(",
    ")",
    ",",
    "=",
    "*",
    "**",
    ":",
    "[",
    "]",
    "{",
    "}",
    "\n",
    " ",
    "'",
    "-1",
    "x",
    "root",
    "add",
    "_",
    "None",
    "&a ",
    "é",
    "\0",
    "1e999",
]


@settings(max_examples=300)
@given(st.data())
def test_garbled_rule_files_give_errors_not_tracebacks(tmp_path_factory, data):
    lines = (LIBRARY / "collectives/combine.yaml").read_text().split("    examples:")[0]
    start = data.draw(st.integers(lines.index("dialect"), len(lines)))
    text = (
        lines[:start]
        + data.draw(st.sampled_from(PIECES))
        + lines[start + data.draw(st.integers(0, 12)) :]
    )
    (path := tmp_path_factory.getbasetemp() / "garbled.yaml").write_text(text, encoding="utf-8")
    try:
        assert ruleengine.validate(ruleengine.optimize(TWO_SUMS, path).text) == []
    except RuleError as error:
        assert error.position.file == str(path)


def test_the_schema_takes_our_files_and_refuses_a_wrong_key():
    schema = json_schema()
    for path in load(built_in_sets()).files:
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(TWICE.replace("rewrite", "rewite")), schema)


@pytest.mark.parametrize("found", load(built_in_sets()).rules, ids=lambda found: found.name)
def test_every_rule_has_a_doc_and_examples_of_both_sorts(found):
    verdicts = {
        example.fields["fires"].text for example in found.examples if "fires" in example.fields
    }
    assert found.doc
    assert verdicts == {"true", "false"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```yaml\nrules: []\n```", "Markdown fence"),
        ("rules:\n  - name:\N{NO-BREAK SPACE}mine\n    match: x", "no-break space"),
    ],
)
def test_text_pasted_from_a_page(rule_file, text, cause):
    with pytest.raises(RuleError, match=cause):
        load(rule_file(text))


@pytest.mark.parametrize(
    ("rewrite", "cause"),
    [
        ("reduce(x, by=add, dimensions=[])", "reduce takes 2 operands, not 1"),
        ("slice(x, start_indices=[0], limit_indices=[], strides=[1])", "limit_indices needs"),
        (
            "pad(x, 0, edge_padding_low=[0], edge_padding_high=[0], interior_padding=[])",
            "interior_padding needs a number for each dimension",
        ),
        ("batch_norm_training(x, x, x, epsilon=1.0, feature_index=-9)", "cannot build"),
        ("uniform_dequantize(x)", "cannot build"),
    ],
)
def test_a_rewrite_that_would_crash_mlir_is_explained(rule_file, rewrite, cause):
    path = rule_file(rule("match: negate(x)", f"rewrite: {json.dumps(rewrite)}"))
    assert cause in ruleengine.optimize(NEGATED, path).explain("mine")


def test_a_rewrite_to_a_type_that_does_not_exist(rule_file):
    path = rule_file(rule("match: negate(x)", "rewrite: convert(convert(x, dtype='f33'))"))
    with pytest.raises(RuleError, match=r":4:14: .*no element type 'f33'"):
        ruleengine.optimize(NEGATED, path)
