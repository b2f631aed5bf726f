"""Programs that grow along one dimension each: a loop's width, a value's uses, the callees.

Each builder takes about how many collectives to make.
"""

from tests.synthetic import all_reduce, stablehlo

KIND = "tensor<8xf32>"


def _listed(spell, count):
    return ", ".join(map(spell, range(count)))


def _types(count):
    return ", ".join([KIND] * count)


def _program(inputs, lines, outputs, prelude=""):
    return stablehlo([KIND] * inputs, lines, [(name, KIND) for name in outputs], prelude=prelude)


def _function(name, width, lines, outputs):
    arguments = _listed(lambda i: f"%p{i}: {KIND}", width)
    head = f"\nfunc.func private @{name}({arguments}) -> ({_types(len(outputs))}) {{"
    return "\n".join([head, *lines, f"return {', '.join(outputs)} : {_types(len(outputs))}\n}}"])


def loop(name, starts, body, nexts, types=None):
    """Four trips. The body sees the slots as %c0, %c1, ..., and the results are name#1, ...."""
    slots = _listed(lambda i: f"%c{i} = {starts[i]}", len(starts))
    types = f"tensor<i32>, {types or _types(len(starts))}"
    return [
        f"{name}_zero = stablehlo.constant dense<0> : tensor<i32>",
        f"{name}:{len(starts) + 1} = stablehlo.while(%i = {name}_zero, {slots}) : {types} cond {{",
        "%n = stablehlo.constant dense<4> : tensor<i32>",
        "%go = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>",
        "stablehlo.return %go : tensor<i1> } do {",
        "%one = stablehlo.constant dense<1> : tensor<i32>",
        "%j = stablehlo.add %i, %one : tensor<i32>",
        "%f = stablehlo.convert %j : (tensor<i32>) -> tensor<f32>",
        f"%trip = stablehlo.broadcast_in_dim %f, dims = [] : (tensor<f32>) -> {KIND}",
        *body,
        f"stablehlo.return %j, {', '.join(nexts)} : {types} }}",
    ]


def accumulate(slot, argument):
    """A loop body's lines, which give the slot's next value as %s<slot>."""
    return [
        f"%m{slot} = stablehlo.multiply %trip, {argument} : {KIND}",
        all_reduce(f"%r{slot}", f"%m{slot}", KIND),
        f"%s{slot} = stablehlo.add %c{slot}, %r{slot} : {KIND}",
    ]


def many_loops(n):
    loops = (loop(f"%w{i}", ["%x0"], accumulate(0, f"%x{i}"), ["%s0"]) for i in range(n))
    return _program(n, [line for each in loops for line in each], [f"%w{i}#1" for i in range(n)])


def many_accumulators(n):
    body = [line for i in range(n) for line in accumulate(i, f"%x{i}")]
    lines = loop("%w", ["%x0"] * n, body, [f"%s{i}" for i in range(n)])
    return _program(n, lines, [f"%w#{i + 1}" for i in range(n)])


def many_stacks(n):
    """Each trip all-reduces one row of each input, and stacks the results."""
    whole, row, index = "tensor<4x8xf32>", "tensor<1x8xf32>", "tensor<i32>"
    body = [f"%o = stablehlo.constant dense<0> : {index}"]
    for i in range(n):
        body += [
            f"%d{i} = stablehlo.dynamic_slice %x{i}, %i, %o, sizes = [1, 8]"
            f" : ({whole}, {index}, {index}) -> {row}",
            f"%m{i} = stablehlo.abs %d{i} : {row}",
            all_reduce(f"%r{i}", f"%{'dm'[i % 2]}{i}", row),
            f"%s{i} = stablehlo.dynamic_update_slice %c{i}, %r{i}, %i, %o"
            f" : ({whole}, {row}, {index}, {index}) -> {whole}",
        ]
    lines = [f"%z = stablehlo.constant dense<0.0> : {whole}"]
    lines += loop("%w", ["%z"] * n, body, [f"%s{i}" for i in range(n)], ", ".join([whole] * n))
    return stablehlo([whole] * n, lines, [(f"%w#{i + 1}", whole) for i in range(n)])


def chained_invariants(n):
    body, value, product = [], "%x0", "%c0"
    for i in range(n):
        body.append(f"%t{i} = stablehlo.cosine {value} : {KIND}")
        body.append(all_reduce(f"%r{i}", f"%t{i}", KIND))
        body.append(f"%s{i} = stablehlo.multiply {product}, %r{i} : {KIND}")
        value, product = f"%t{i}", f"%s{i}"
    return _program(1, loop("%w", ["%x0"], body, [product]), ["%w#1"])


def _between(n, middle, results, prelude=""):
    """All-reduces %q0, %q1, ..., then the middle, then an all-reduce of each of its results."""
    before = [all_reduce(f"%q{i}", f"%x{i}", KIND) for i in range(n)]
    after = [all_reduce(f"%a{i}", result, KIND) for i, result in enumerate(results)]
    return _program(n, before + middle + after, [f"%a{i}" for i in range(n)], prelude)


def _tanh_of_each(prefix, n):
    names = [f"%t{i}" for i in range(n)]
    return [f"{name} = stablehlo.tanh {prefix}{i} : {KIND}" for i, name in enumerate(names)], names


def across_a_wide_loop(n):
    n //= 2
    middle = loop("%w", [f"%q{i}" for i in range(n)], *_tanh_of_each("%c", n))
    return _between(n, middle, [f"%w#{i + 1}" for i in range(n)])


def across_a_wide_call(n):
    n //= 2
    call = f"%k:{n} = call @f({_listed(lambda i: f'%q{i}', n)}) : ({_types(n)}) -> ({_types(n)})"
    function = _function("f", n, *_tanh_of_each("%p", n))
    return _between(n, [call], [f"%k#{i}" for i in range(n)], function)


def across_a_long_callee(n):
    n //= 2
    body = [f"%p{i + 1} = stablehlo.sine %p{i} : {KIND}" for i in range(n)]
    calls = [f"%k{i} = call @f(%q{i}) : ({KIND}) -> {KIND}" for i in range(n)]
    return _between(n, calls, [f"%k{i}" for i in range(n)], _function("f", 1, body, [f"%p{n}"]))


def many_functions(n):
    body = [f"%t = stablehlo.tanh %p0 : {KIND}", all_reduce("%r", "%t", KIND)]
    functions = "".join(_function(f"f{i}", 1, body, ["%r"]) for i in range(n))
    calls = [f"%k{i} = call @f{i}(%x{i}) : ({KIND}) -> {KIND}" for i in range(n)]
    return _program(n, calls, [f"%k{i}" for i in range(n)], functions)


def duplicates(n):
    lines = [all_reduce(f"%r{i}", "%x0", KIND) for i in range(n)]
    lines += [f"%s{i} = stablehlo.add %r{i}, %x{i} : {KIND}" for i in range(n)]
    return _program(n, lines, [f"%s{i}" for i in range(n)])


def each_after_all_before(n):
    """Like a sharded model's layers: the last collectives wait for all of the first."""
    n //= 2
    lines = [f"%h0 = stablehlo.tanh %q0 : {KIND}"]
    lines += [f"%h{i} = stablehlo.atan2 %h{i - 1}, %q{i} : {KIND}" for i in range(1, n)]
    lines += [f"%g{i} = stablehlo.atan2 %h{n - 1}, %x{i} : {KIND}" for i in range(n)]
    return _between(n, lines, [f"%g{i}" for i in range(n)])


SHAPES = [
    many_loops,
    many_accumulators,
    many_stacks,
    chained_invariants,
    across_a_wide_loop,
    across_a_wide_call,
    across_a_long_callee,
    many_functions,
    duplicates,
    each_after_all_before,
]
