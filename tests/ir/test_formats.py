"""Programs as tools and editors save them."""

import io
import re
import subprocess
import sys

import jax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jaxlib.mlir import ir

import ruleengine
from ruleengine import InputError
from ruleengine.ir.program import Source
from ruleengine.testing import assert_equivalent
from tests import synthetic, workloads
from tests.programs import EXAMPLE, F4, TWO_SUMS, all_reduce, count, dense, module

CLEAN = EXAMPLE.read_text()
PARSED = Source("example", CLEAN).parse()


def bytecode():
    buffer = io.BytesIO()
    PARSED.operation.write_bytecode(buffer)
    return buffer.getvalue()


def without_locations(text):
    return Source("result", text).parse().operation.get_asm()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("  ", "\t").rstrip().encode(),
        PARSED.operation.get_asm(print_generic_op_form=True).encode(),
        PARSED.operation.get_asm(enable_debug_info=True).encode(),
        PARSED.operation.get_asm(enable_debug_info=True, use_local_scope=True).encode(),
        "// -----// IR Dump Before Anything (func @x, "
        f"tf_device.return) //----- //\n{CLEAN}".encode(),
        bytecode(),
    ],
    ids=[
        "crlf",
        "bom",
        "tabs",
        "generic",
        "locations",
        "inline locations",
        "dump header",
        "bytecode",
    ],
)
def test_the_same_result(tmp_path, data):
    (path := tmp_path / "étape 步骤.mlir").write_bytes(data)
    assert without_locations(ruleengine.optimize(path).text) == ruleengine.optimize(CLEAN).text


def test_a_jax_export_artifact():
    step, args = workloads.dp_mlp()
    exported = jax.export.export(step)(*args)
    assert count(ruleengine.optimize(exported.mlir_module_serialized).text) == 1
    assert count(ruleengine.optimize(bytes(exported.serialize())).text) == 1


def test_hlo_text_dumps(tmp_path):
    step, args = workloads.auto_sharded()
    step.lower(*args).compile(
        {
            "xla_dump_to": str(tmp_path),
            "xla_dump_hlo_pass_re": "spmd-partitioning",
            "xla_dump_large_constants": True,
        }
    )
    (dump,) = tmp_path.glob("*after_spmd-partitioning*.txt")
    report = ruleengine.optimize(dump).report
    assert (report.before.launches, report.after.launches) == (8, 1)
    with pytest.raises(InputError, match="xla_dump_large_constants"):
        ruleengine.optimize("HloModule m\nENTRY e { ROOT c = f32[99] constant({...}) }")


def test_lines_of_converted_text_are_not_passed_off_as_the_files():
    (change, *_) = ruleengine.optimize(bytecode(), name="p.mlirbc").report.changes
    assert change.replaced[0][1].file == "p.mlirbc (as MLIR)"


def test_split_files():
    result = ruleengine.optimize(
        f"{TWO_SUMS}\n// -----\n\n// nothing\n// -----\n{synthetic.dtensor(3)}"
    )
    assert [count(piece) for piece in result.text.split("// -----")] == [1, 0, 1]
    with pytest.raises(InputError, match="holds 2 programs"):
        _ = result.module


def test_findings_point_into_the_file_despite_debug_locations():
    lines = (
        all_reduce("%x", "%a") + ' loc("model.py":9:1)',
        all_reduce("%y", "%b", dense([[0, 1]])) + ' loc("model.py":9:1)',
    )
    assert [
        (f.file, f.line) for f in ruleengine.validate(module(*lines, outputs="xy"), name="m.mlir")
    ] == [("m.mlir", 4)]


@pytest.mark.parametrize(
    "spelling",
    [
        'tf_device.return {_layout = ["a}b"], n = {m = 1}} %r0_0, %r0_1 : TYPES',
        "tf_device.return %r0_0,\n  %r0_1 : TYPES // done",
        'tf_device.return %r0_0, %r0_1 : TYPES loc("here")',
    ],
)
def test_tensorflows_own_spellings(spelling):
    clean = synthetic.dtensor(2)
    text = re.sub(
        r'"tf_device.return".*: \((.*)\) -> \(\)', lambda m: spelling.replace("TYPES", m[1]), clean
    )
    result = ruleengine.optimize(text.replace("func.func", "func")).text
    assert re.search(r"tf_device\.return (\{.*\} )?%\d+, %\d+ : tensor", result)
    assert_equivalent(clean, result)


def test_strings_are_not_adapted():
    note = 'note = "tf_device.return %a : func @b loc(((("'
    text = synthetic.dtensor(2).replace("}) : () ->", f"}}) {{{note}}} : () ->")
    assert note in ruleengine.optimize(text).text


def test_a_call_inside_a_cluster():
    text = f"func.func private @f(%x: {F4}) -> {F4} {{ return %x : {F4} }}\n"
    main = synthetic.dtensor(2).replace("@main(", f"@main(%x2: {F4}, ")
    text += main.replace("%g = ", f"%c = func.call @f(%x2) : ({F4}) -> {F4}\n%g = ")
    result = ruleengine.optimize(text).text
    assert (count(result), "func.call @f(%arg0)" in result) == (1, True)


def aliased(step, count):
    """A program with an attribute at the end of a chain of aliases."""
    aliases = "".join(f"#a{n + 1} = {step.format(n)}\n" for n in range(count))
    return f"#a0 = [1, 1]\n{aliases}" + TWO_SUMS.replace(
        "attributes {", f"attributes {{x.y = #a{count}, "
    )


@pytest.mark.parametrize(
    ("step", "length"),
    [("[#a{0}]", 4000), (f"affine_map<(d) -> ({'-' * 4000}d)>", 1)],
    ids=["", ""],
)
def test_nesting_just_within_the_limits(step, length):
    assert count(ruleengine.optimize(aliased(step, length)).text) == 1


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (CLEAN[:5000], r"<program>:\d+:\d+: "),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (bytecode()[:900], "cannot decode"),
        ("HloModule m\nENTRY e {\nROOT c = f32[] negate(nothing)\n}", r":3:\d+: .*nothing"),
        ('"a.b"() ({' * 100_000, "nest more than 256"),
        ('"a.b"() {c = ")}", d = ' + '["]", ' * 100_000, "nest more than 256"),
        (aliased("[#a{0}]", 100_000), r":4098:1: aliases nest more than 4096"),
        (aliased("[#a{0}, #a{0}]", 60), r":20:1: the aliases in #a19 expand to more than 4 MiB"),
        (aliased(f"affine_map<(d) -> ({'-' * 100_000}d)>", 1), ":2:1: an affine map does not end"),
        (TWO_SUMS.replace("replicas = 4", "replicas = 2000000000"), "not supported"),
        (module('%r = "stablehlo.reduce"(%a) ({}) : ...', outputs="a"), ":3:1: .*no initial value"),
        ("step.mlir", "pathlib.Path"),
        (3, "not int"),
        (jax.jit(abs), "use ruleengine.jax.optimize"),
        (jax.jit(abs).lower(1.0), r"pass its \.as_text\(\)"),
    ],
    ids=lambda value: None if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_cannot_be_read(program, cause):
    with pytest.raises(InputError, match=cause):
        ruleengine.optimize(program)


def test_an_absurd_table_is_refused():
    text = module(all_reduce("%x", "%a", "dense<0> : tensor<1000000x1000000xi64>"), outputs="x")
    assert "more than" in ruleengine.validate(text)[0].message


PIECES = [
    "",
    "(",
    ")",
    "{",
    "}",
    "<",
    ">",
    '"',
    ",",
    "0",
    "-1",
    "%a",
    "\n",
    "?",
    "loc(",
    "func ",
    "tf_device.return ",
    "é",
    "\0",
    "// -----\n",
]


@settings(max_examples=400)
@given(st.sampled_from([TWO_SUMS, synthetic.dtensor(2), synthetic.mesh_collectives(2)]), st.data())
def test_garbled_programs_give_errors_not_tracebacks(text, data):
    start = data.draw(st.integers(0, len(text)))
    text = (
        text[:start]
        + data.draw(st.sampled_from(PIECES))
        + text[start + data.draw(st.integers(0, 9)) :]
    )
    try:
        result = ruleengine.optimize(text, name="garbled")
    except (InputError, ruleengine.InvalidProgramError) as error:
        assert str(error).startswith("garbled")
    else:
        assert all(finding.severity == "warning" for finding in ruleengine.validate(result.text))


def test_a_module_built_by_jax():
    step, args = workloads.grad_accum()
    given_module = step.lower(*args).compiler_ir()
    assert isinstance(given_module, ir.Module)
    report = ruleengine.optimize(given_module).report
    assert report.after.launches == 1
    assert report.changes[0].replaced[0][1].file.endswith("workloads.py")


def test_reading_a_program_before_jax_is_imported_leaves_jax_whole():
    script = """
import ruleengine
ruleengine.validate("module {}")
import jax
mesh = jax.make_mesh((1,), ("x",))
step = jax.shard_map(lambda: 1, mesh=mesh, in_specs=(), out_specs=jax.P())
print(jax.jit(step).lower().as_text())
"""
    assert "@main" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_an_empty_file_is_a_failed_export():
    with pytest.raises(ruleengine.InputError, match="the file is empty"):
        ruleengine.optimize(b"\n")


@pytest.mark.parametrize("value", ['[loc("a"), loc("b")]', '\n            loc("a")'])
def test_a_location_may_be_an_attributes_value(value):
    lines = all_reduce("%x", "%a") + ' loc("model.py":9:1)', all_reduce("%y", "%b")
    text = module(*lines, f'"my.note"() {{at = {value}}} : () -> ()', outputs="xy")
    (change,) = ruleengine.optimize(text).report.changes
    assert [position.line for _, position in change.replaced] == [3, 4]


@pytest.mark.parametrize(
    ("stray", "named"),
    [("\xa0", r"U\+00A0 \(no-break space\)"), ("\x1b[0m", r"U\+001B .*colour code")],
)
def test_an_invisible_character_is_named(stray, named):
    text = module(f'"my.note"() {{by = "Zoë"}}{stray}: () -> ()', outputs="a")
    with pytest.raises(ruleengine.InputError, match=rf":3:\d+: unexpected character {named}"):
        ruleengine.optimize(text)


@pytest.mark.parametrize(
    ("line", "column"),
    [
        (f"%z = stablehlo.add %a, %missing : {F4}", 24),
        (f"%z = stablehlo.add %a %b : {F4}", 22),
        (f"%x = stablehlo.negate %a : {F4}", 1),
        (f"%z = my.custom %a : {F4}", 6),
        (f'%z = "stablehlo.negate"(%a) : ({F4}) -> tensor<5xf32>', 6),
        (f'%z = "stablehlo.negate"(%a) : ({F4}) -> tensor<5xf32> loc("model.py":90:1)', 6),
    ],
)
@pytest.mark.parametrize("before", ["", f"{TWO_SUMS}// -----\n"], ids=["alone", "split"])
def test_mlirs_own_errors_stand_where_the_fault_is(line, column, before):
    text = before + module(all_reduce("%x", "%a"), line, all_reduce("%y", "%b"), outputs="xy")
    with pytest.raises(ruleengine.RuleEngineError) as error:
        ruleengine.optimize(text, name="p.mlir")
    number = len(before.splitlines()) + 4
    assert str(error.value).startswith(f"p.mlir:{number}:{column}: ")


@pytest.mark.parametrize(
    "line",
    [
        r'"my.\ED"() : () -> ()',
        r'%z = "my.\ed"() : () -> i1',
        r'"my.op"() {"\FF" = 1} : () -> ()',
        r'"my.op"() {a = "b", "\C3", c} : () -> ()',
        r'func.call @"\80"() : () -> ()',
        r'"func.func"() <{sym_name = "f", sym_visibility = "\80", function_type = () -> ()}> ({})',
    ],
)
def test_a_name_that_is_not_text_is_refused(line):
    with pytest.raises(InputError, match=r":3:1: the name .* is not UTF-8"):
        ruleengine.optimize(module(line, outputs="a"))


def test_binary_values_and_escaped_names_survive():
    attributes = r'{a = "\ED\00", b = ["\FF", "c"], c = "\\ED", "d\C3\A9" = 1 : i64}'
    lines = all_reduce("%x", "%a"), all_reduce("%y", "%b"), f'"my.op"() {attributes} : () -> ()'
    result = ruleengine.optimize(module(*lines, outputs="xy"))
    assert result.report.fired
    assert attributes in result.text


@pytest.mark.parametrize("generic", [False, True])
def test_a_condition_that_is_no_tensor_is_refused_but_a_body_may_return_one(generic):
    token = "!stablehlo.token"
    text = f"""func.func @main(%p: tensor<i1>, %t: {token}) {{
      %r = stablehlo.while(%c = %t) : {token} cond {{
        stablehlo.return %p : tensor<i1>
      }} do {{
        stablehlo.return %c : {token}
      }}
      return
    }}"""
    text = Source("", text).parse().operation.get_asm(print_generic_op_form=generic)
    assert ruleengine.validate(text) == []
    with pytest.raises(InputError, match="condition must be a tensor"):
        ruleengine.validate(text.replace("tensor<i1>", token))
