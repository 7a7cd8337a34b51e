"""What the fuzzer drives. Each target may raise an `XcdError` on any bytes, and nothing else."""

import time
from pathlib import Path

import numpy as np

from xcd.compiler.budget import Budget
from xcd.compiler.evaluate import evaluate
from xcd.compiler.ground import limits
from xcd.compiler.ground.grounder import Grounder
from xcd.dsl.errors import Source, XcdError
from xcd.dsl.parser import parse
from xcd.formats import dimacs, uai
from xcd.formats.data import Given, Inputs
from xcd.formats.json_text import parse_json
from xcd.formats.tables import parse_table

_NAMES = """set S = {"a", "b"} set R: (1..2, S) = {(1, "a"), (2, "b")} set E: (1..2, 1..2) = {(1, 2)} set Nothing = {}
data d[1..2, 1..2]: real = [[1, 0.5], [0.5, 2]] data t[S]: int = [3, 0] data none[Nothing]: int
var p: bool var x: -1..2 var big: 0..2**64 - 1 var c: S var v[1..2]: 1..2 var e[R]: bool var on[1..2]: bool
param w param u[S] def f(a) = a
"""
_ATOMS = (
    'p x big c v e on w u d t none S R E Nothing i j v[1] 0 1 2 -1 0.5 1e308 1e-308 10**400 "a" "z" true false '
    "log(0) exp(999) exp(x) [] {} bool real 1..2**70"
)
_OPERATORS = "+ - * / // % ** .. == != < <= in and or xor -> <->"
_UNARY = "sum all any min max abs len log exp sqrt alldifferent bitor f"
_BINARY = "min alldifferent bitand bitxor indices logdet count"
_FORMS = [
    *(f"@ {op} @" for op in _OPERATORS.split()),
    *(f"{name}(@)" for name in _UNARY.split()),
    *(f"{name}(@, @)" for name in _BINARY.split()),
    *["not @", "-@", "if @ then @ else @", "@[@]", "@[@, @]", "@[:, @]", "[@, @]", "{@, @}", "(@, @)", "bits(@, @, @)"],
    *["connected(@, @, @)", "[@ for i in @]", "{@ for (i, j) in @}", "sum(@ for j in @ where @)"],
]
_STATEMENTS = [
    *["constraint @", "factor @", "output o = @", "constraint @ for i in @", "factor @ for i in 1..20", "set o = @"],
    *["set o: (@, @) = @", "var o[i in @]: @", "var o[i in @, j in @ where @]: bool", "data o[i in @]: @ = @"],
    *["data o: @ = @", "param o[@] = @", "output o[(i, j) in @] = @"],
]
_DECLARATIONS = [
    'data d[{"a", "b"}, 1..2]: real = 0',
    "data d[1..2, 1..2]: int",
    'data d[1..2]: {"a", "b"}',
    "data d[i in 1..2, j in 1..2 where i < j]: bool = false",
    "data d[1..0, 1..2]: int",
    "data d: real",
    "set d",
    'set d: ({"a", "b"}, 1..2)',
]


def lower_limits(assign):
    """So that the fuzzer's time goes to many small inputs. `assign` works like `setattr`."""
    for name in ("VARIABLES", "CELLS", "LOOP_STEPS"):
        assign(limits, name, 5000)
    assign(limits, "EXPONENTS", 64)
    for module in (dimacs, uai):
        assign(module, "VARIABLES", 5000)


def _used(model):
    rows = np.array([[v.lo for v in model.variables], [v.hi for v in model.variables]], dtype=model.dtype)
    model.score(rows[model.valid(rows)], model.start)
    evaluate([node for block in model.outputs.values() for node in block.nodes], rows)


def _ground(text, *sources):
    _used(Grounder(parse(Source("model.xcd", text)), Inputs(sources), Budget(time.time() + 1)).model)


def _text(data):
    return data.decode(errors="replace").replace("\r", "\n")


def spelt_out(data):
    """A statement that always parses, each byte choosing a form or an atom."""
    choices, atoms = iter(data[:40]), _ATOMS.split()

    def filled(form):
        first, *rest = form.split("@")
        return first + "".join(expression() + part for part in rest)

    def expression():
        choice = next(choices, 0)
        return f"({filled(_FORMS[choice % len(_FORMS)]) if choice >= 128 else atoms[choice % len(atoms)]})"

    return filled(_STATEMENTS[next(choices, 0) % len(_STATEMENTS)])


_PARSED_NAMES = parse(Source("names.xcd", _NAMES))


def _typed(data):
    statements = (*_PARSED_NAMES, *parse(Source("model.xcd", spelt_out(data))))
    _used(Grounder(statements, Inputs(), Budget(time.time() + 1)).model)


def _uai(data):
    text, _, evidence = _text(data).partition("|")
    _used(uai.parse_uai(Source("m.uai", text), Source("m.evid", evidence) if evidence else None))


def _data(reader):
    def target(data):
        declaration = _DECLARATIONS[sum(data[:1]) % len(_DECLARATIONS)]
        _ground(declaration, {"d": Given(reader(_text(data[1:]), "d"), "d")})

    return target


MODELS = Path(__file__).parents[1] / "models"
# Each target with the inputs that it starts from.
TARGETS = {
    "parser": (lambda data: _ground(_text(data)), [path.read_bytes() for path in sorted(MODELS.glob("*.xcd"))]),
    "grounder": (_typed, [bytes(range(at, 256, 23)) for at in range(23)]),
    "uai": (_uai, [b"MARKOV 3 2 1 3 2 1 0 2 2 0 2 0.25 1e-400 6 1 0 2 3 4 5|1 2 1"]),
    "dimacs": (
        lambda data: _used(dimacs.parse_dimacs(Source("f.cnf", _text(data)))),
        [b"c ind 1 0\np cnf 3 2\nc p show 2\nc p weight -1 1/4 0\nw 2 0.5\n1 -2 0\nx1 3 0\n%\n"],
    ),
    "table": (_data(parse_table), [b"0,1,2\na,1.5,2\nb,3,4\n", b'1T\n\ni;j;d\n1;2;"3"\n', b"6d\na\nb", b"7a\t1\nb\t2"]),
    "json": (
        _data(parse_json),
        [b'0{"a": [1.5, 2], "b": {"1": null}}', b'2"ab"', b'7[["a", 1]]', b'3{"1":{"2":true}}'],
    ),
}


def run(name, data):
    try:
        TARGETS[name][0](data)
    except XcdError as error:
        assert str(error)
