import json
import os
import signal
import subprocess
import sys
import time

import pytest

from ruleengine.cli.main import main
from ruleengine.engine.target import load_target
from tests.programs import EXAMPLE, F4, ROOT, TWO_SUMS, all_reduce, count, dense, module

COMMAND = [sys.executable, "-m", "ruleengine"]
INVALID = module(all_reduce("%x", "%a", dense([[0, 1]])), outputs="x")
WRONG = (
    "rules:\n  - name: cancel\n    match: subtract(x, x)\n    rewrite: 0\n"
    '    examples: [{given: {x: "i32[2]"}, fires: true}]\n'
)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Runs a command in a scratch folder. Keywords name files to put there first."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text)
        status = main(list(map(str, arguments)))
        return status, *capfd.readouterr()

    return command


def test_programs_go_to_stdout_and_summaries_to_stderr():
    done = subprocess.run(
        [*COMMAND, "optimize", "-"], input=TWO_SUMS, capture_output=True, text=True, cwd=ROOT
    )
    assert (done.returncode, count(done.stdout)) == (0, 1)
    assert "launches                2 -> 1" in done.stderr
    assert "combine-all-reduces x1" in done.stderr


def test_output_may_replace_the_input(run, tmp_path):
    (tmp_path / "p.mlir").write_text(TWO_SUMS)
    (tmp_path / "p.mlir").chmod(0o640)
    (tmp_path / "link.mlir").symlink_to("p.mlir")
    assert run("optimize", "link.mlir", "-o", "link.mlir")[:2] == (0, "")
    assert count((tmp_path / "p.mlir").read_text()) == 1
    assert (tmp_path / "p.mlir").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["link.mlir", "p.mlir"]


@pytest.mark.parametrize(
    ("text", "extra", "status", "cause"),
    [
        (INVALID, ["--report", "r.json"], 1, "p.mlir:3:6: replica ids 2 to 3 are missing"),
        (TWO_SUMS[:90], [], 2, "p.mlir:2:"),
        (TWO_SUMS, ["--report", "nowhere/r.json"], 2, "cannot write the file"),
        (TWO_SUMS, ["--report", "r.txt"], 2, ".json or .html"),
        (TWO_SUMS, ["--dot", "p.mlir"], 2, "would overwrite"),
        (TWO_SUMS, ["--rules", "gone.yaml"], 2, "gone.yaml: cannot read the file"),
    ],
    ids=range(6),
)
def test_a_failure_writes_nothing(run, tmp_path, text, extra, status, cause):
    found, out, err = run("optimize", "p.mlir", "-o", "p.mlir", *extra, p_mlir=text)
    assert (found, out, os.listdir(), (tmp_path / "p.mlir").read_text()) == (
        status,
        "",
        ["p.mlir"],
        text,
    )
    assert cause in err


def test_options_reach_the_engine(run):
    assert count(run("optimize", "p.mlir", "--set", "bucket=31B", p_mlir=TWO_SUMS)[1]) == 2
    assert count(run("optimize", "p.mlir", "--skip", "combine-all-reduces")[1]) == 2
    assert "target gpu, unmeasured" in run("optimize", "p.mlir", "--target", "gpu")[2]
    assert "stopped at its iteration budget" in run("optimize", EXAMPLE, "--max-iterations", "1")[2]


def test_validate(run):
    assert run("validate", "good.mlir", good_mlir=TWO_SUMS, bad_mlir=INVALID)[:2] == (0, "")
    status, out, _ = run("validate", "good.mlir", "bad.mlir")
    assert (status, out.split("\n")[2]) == (1, "       ^")
    status, out, err = run("validate", "gone.mlir", "bad.mlir", "--format", "json")
    assert (status, "gone.mlir: cannot read" in err) == (2, True)
    assert [(f["file"], f["line"], f["column"], f["rule"]) for f in json.loads(out)] == [
        ("bad.mlir", 3, 6, "groups-cover-everyone")
    ]


def test_rules(run):
    status, out, _ = run("rules")
    assert status == 0
    assert all(
        word in out
        for word in ("host-placement", "lower-to-loops", "combine-all-reduces", "--set bucket=")
    )


def test_verify(run):
    run("optimize", "a.mlir", "-o", "b.mlir", a_mlir=TWO_SUMS)
    assert run("verify", "a.mlir", "b.mlir")[:2] == (
        0,
        "the same bit for bit, on all inputs tried (4 device(s), by the interpreter)\n",
    )
    status, out, _ = run(
        "verify",
        "a.mlir",
        "c.mlir",
        c_mlir=TWO_SUMS.replace("stablehlo.add", "stablehlo.maximum", 1),
    )
    assert (status, "result 0 differs on device 0" in out) == (1, True)


@pytest.mark.parametrize(
    ("lines", "outputs", "expected"),
    [
        ([all_reduce("%y", "%b", by="maximum")], "z", "all_reduce has by=maximum, not add"),
        (
            [all_reduce("%y", "%b", dense([[0, 1], [2, 3]]))],
            "z",
            "g is both [[0, 1, 2, 3]] (cross_replica) and [[0, 1], [2, 3]]",
        ),
        (
            [f"%y = stablehlo.tanh %b : {F4}"],
            "z",
            "operand 1 of add is tanh, not all_reduce(b, by=add, over=g)",
        ),
        ([all_reduce("%y", "%b")], "xyz", "matched, but it would cost"),
    ],
)
def test_explain_gives_the_nearest_miss(run, lines, outputs, expected):
    text = module(
        all_reduce("%x", "%a"), *lines, f"%z = stablehlo.add %x, %y : {F4}", outputs=outputs
    )
    status, out, _ = run("explain", "p.mlir", "--rule", "add-before-reducing", p_mlir=text)
    assert (status, f"nearest misses:\np.mlir:5:6: add: {expected}" in out) == (0, True), out


def test_explain_quotes_guards_and_names_rules(run):
    out = run("explain", EXAMPLE, "--rule", "sum-equal-values")[1]
    assert "the guard 'uniform(x, g)' is false" in out
    assert (
        "reduce_scatter\n    by expose-accumulators, then scatter-after-the-loop; saves"
        in run("explain", EXAMPLE)[1]
    )


def test_test(run):
    assert run("test", "r.yaml", r_yaml=WRONG)[:2] == (
        0,
        "ok    cancel: 1 example(s)\n1 passed, 0 failed\n",
    )
    status, out, _ = run("test", "r.yaml", r_yaml=WRONG.replace("true", "false"))
    assert (status, "r.yaml:5:16: the rule fired, and must not" in out) == (1, True)
    assert "result 0 differs" in run("test", "r.yaml", r_yaml=WRONG.replace("i32", "f32"))[1]


def test_a_counterexample_is_saved_and_replayed(run, tmp_path):
    status, out, _ = run("fuzz", "r.yaml", r_yaml=WRONG)
    (saved,) = (tmp_path / "counterexamples").iterdir()
    assert (status, "nan" in out, f"--replay counterexamples/{saved.name}" in out) == (
        1,
        True,
        True,
    )
    assert run("fuzz", "--replay", saved)[0] == 1
    mended = WRONG.replace(
        "    rewrite", "    where: [x.dtype.is_integer, x.size < 999]\n    rewrite"
    )
    assert run("fuzz", "--replay", saved, r_yaml=mended)[:2] == (
        0,
        "no longer refuted: no rule fires\n",
    )
    out = run("fuzz", "r.yaml", "--guards", "--programs", "30", "--jobs", "1")[1]
    assert out.startswith(
        "needed      cancel: x.dtype.is_integer\nNOT NEEDED  cancel: x.size < 999\n"
    )


def test_a_campaign_finds_a_wrong_rule_among_right_ones(run, tmp_path):
    status, out, _ = run(
        "fuzz",
        "--campaign",
        "collectives",
        "r.yaml",
        "--programs",
        "3000",
        "--jobs",
        "2",
        r_yaml=WRONG,
    )
    assert (status, "FAIL  cancel" in out) == (1, True), out
    assert run("fuzz", "--replay", *(tmp_path / "counterexamples").iterdir())[0] == 1


def test_calibrate_writes_a_target(tmp_path):
    subprocess.run(
        [*COMMAND, "calibrate", "--cpu-devices", "2", "--repeats", "2", "-o", tmp_path / "t.yaml"],
        check=True,
        cwd=ROOT,
    )
    target = load_target(tmp_path / "t.yaml")
    assert (target.measured, target.doc.startswith("2 cpu devices")) == (True, True)


def test_ctrl_c_ends_a_command_without_a_traceback():
    process = subprocess.Popen(
        [*COMMAND, "fuzz", "--jobs", "2"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT
    )
    assert process.stdout.readline().startswith(b"ok")
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    # The pipes close only once the workers have gone too.
    assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == -signal.SIGINT


def test_help_loads_nothing_heavy():
    script = (
        "import sys, ruleengine.cli.main; print(sorted({'numpy', 'jaxlib', "
        "'egglog', 'yaml'} & set(sys.modules)))"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT
        ).stdout
        == "[]\n"
    )


def test_optimizing_ordinary_types_loads_neither_jax_nor_ml_dtypes():
    script = (
        "import sys, pathlib, ruleengine; "
        f"assert ruleengine.optimize(pathlib.Path({str(EXAMPLE)!r})).report.fired; "
        "sys.exit(not {'jax', 'ml_dtypes', 'hypothesis'}.isdisjoint(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
