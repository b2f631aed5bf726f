"""The keys of a rule file."""

from typing import Any

from ruleengine.dialects.registry import DIALECTS
from ruleengine.language.numerics import NUMERICS
from ruleengine.language.shapes import COUNT, FLAG, Choice, Key, Many, Record, Table, Text

_EXPRESSION = Text(meaning="an expression")
_DIALECT = Choice(tuple(DIALECTS))
_PAIR = Text(r"\d{1,9}(x\d{1,9})?", "like 4 or 2x4", ("string", "integer"))

EXAMPLE = Record(
    {
        "doc": Key(Text(), "What the example shows."),
        "given": Key(Table(), "Types of tensor variables, like f32[4], and values of the others."),
        "program": Key(Text(), "The program as expressions. Without it, the rule's own pattern."),
        "mlir": Key(Text(), "The program as MLIR."),
        "fires": Key(FLAG, "Whether the rule applies, whatever its cost."),
        "leaves": Key(Table(COUNT), "How many launches of each collective the whole set leaves."),
        "dialect": Key(_DIALECT, "The dialect to try. Without it, each of the rule's."),
        "grid": Key(_PAIR, "Replicas by partitions. Without it, 1x4."),
        "slices": Key(_PAIR, "Slices by devices a slice."),
        "numerics": Key(Choice(NUMERICS), "The numerics option to optimize with."),
        "parameters": Key(Table(), "Parameters to override."),
    }
)

LIMIT = Record(
    {
        "bytes": Key(_EXPRESSION, "The most that one bucket's results, or operands, may hold."),
        "count": Key(_EXPRESSION, "The most members of one bucket. 0 means any number."),
        "distance": Key(_EXPRESSION, "The largest step in depth within a bucket. 0 means any."),
        "memory": Key(_EXPRESSION, "The most bytes that the rule may keep live for longer."),
    }
)

RULE = Record(
    {
        "name": Key(
            Text(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "a name like drop-double-negation", ("string",)),
            "A rule needs a name of its own.",
            required=True,
        ),
        "doc": Key(Text(), "A line or two on what the rule does, and why."),
        "dialect": Key(Many(_DIALECT), "Overrides the file's dialects."),
        "for": Key(Table(Many(Text())), "Names that stand for each of several ops in turn."),
        "match": Key(_EXPRESSION, "The pattern to find."),
        "collect": Key(_EXPRESSION, "The pattern of ops to gather in independent groups."),
        "matcher": Key(_EXPRESSION, "The Python function that finds what no pattern can."),
        "binds": Key(Many(Text(r"\w+", "a variable", ("string",))), "What the matcher binds."),
        "where": Key(Many(_EXPRESSION), "Guards, which must all hold."),
        "same": Key(Many(_EXPRESSION), "What the members of a group have in common."),
        "limit": Key(LIMIT, "Caps on buckets and on memory."),
        "rewrite": Key(_EXPRESSION, "What the match equals."),
        "require": Key(Many(_EXPRESSION), "What must hold of every match."),
        "message": Key(Text(), "The finding when it does not. {expressions} are filled in."),
        "severity": Key(Choice(("error", "warning")), "Whether a finding stops `optimize`."),
        "set": Key(Table(Text("(?s).*")), "Attributes to put on the matched op."),
        "numerics": Key(Choice(NUMERICS), "How the rewrite may change results. Default: exact."),
        "examples": Key(Many(EXAMPLE), "Programs on which the rule must, or must not, fire."),
    }
)

FILE = Record(
    {
        "format": Key(Choice(("1",)), "The version of the rule language. Default: 1."),
        "dialect": Key(Many(_DIALECT), "The dialects that the rules serve. Default: stablehlo."),
        "python": Key(Text(), "A Python file, beside this one, that is run to define functions."),
        "parameters": Key(Table(), "Named values, which users can override."),
        "rules": Key(Many(RULE), "A rule file needs a list of rules.", required=True),
    }
)


def json_schema() -> dict[str, Any]:
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "ruleengine rules"}
    return header | FILE.schema()
