"""Large programs of a given size and form, in which no op duplicates another."""

import itertools

LAYOUT = '_layout = ["sharding_specs:unsharded,unsharded, mesh:|x=2,y=2|*GPU"]'
REDUCER = (
    "({^bb0(%a: tensor<f32>, %b: tensor<f32>): %c = stablehlo.add %a, %b : tensor<f32> "
    "stablehlo.return %c : tensor<f32>})"
)


def tensor_type(index):
    return f"tensor<{1 + index % 7}x{1 + index % 5}xf32>"


def _names(prefix, count):
    return [f"%{prefix}{index}" for index in range(count)]


def _signature(types):
    return ", ".join(map("{}: {}".format, _names("x", len(types)), types))


def dtensor(width, layers=1):
    """`layers` dependent layers of `width` independent all-reduces."""
    types = [tensor_type(index) for index in range(width)]
    listed, values = ", ".join(types), _names("x", width)
    table = "tensor<2x2xi32>"
    lines = [f'%g = "tf.Const"() {{value = dense<[[0, 1], [2, 3]]> : {table}}} : () -> {table}']
    for layer in range(layers):
        for index, kind in enumerate(types):
            if layer:
                lines.append(f'%n{layer}_{index} = "tf.Tanh"({values[index]}) : ({kind}) -> {kind}')
                values[index] = f"%n{layer}_{index}"
            lines.append(
                f'%r{layer}_{index} = "tf.DTensorAllReduce"({values[index]}, %g) {{{LAYOUT}, '
                f'device_type = "GPU", reduce_op = "Add"}} : ({kind}, {table}) -> {kind}'
            )
            values[index] = f"%r{layer}_{index}"
    return "\n".join(
        [
            f"func.func @main({_signature(types)}) -> ({listed}) {{",
            f'%o:{width} = "tf_device.cluster"() ({{',
            *lines,
            f'"tf_device.return"({", ".join(values)}) : ({listed}) -> ()',
            f"}}) : () -> ({listed})",
            f"return {', '.join(_names('o#', width))} : {listed}\n}}\n",
        ]
    )


def all_reduce(result, operand, kind, groups="dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>"):
    return (
        f'{result} = "stablehlo.all_reduce"({operand}) {REDUCER} '
        f"{{replica_groups = {groups}}} : ({kind}) -> {kind}"
    )


def stablehlo(types, lines, outputs, replicas=4, prelude=""):
    """A module from its argument types, its lines, and its outputs with their types."""
    names, kinds = (", ".join(column) for column in zip(*outputs))
    return "\n".join(
        [
            f"module attributes {{mhlo.num_replicas = {replicas} : i32}} {{{prelude}",
            f"func.func @main({_signature(types)}) -> ({kinds}) {{",
            *lines,
            f"return {names} : {kinds}\n}}\n}}\n",
        ]
    )


def training_like(ops):
    """Gradients, each of nine local ops and an all-reduce, scaled and applied."""
    types = [tensor_type(index) for index in range(ops // 12)]
    lines, outputs = [], []
    for index, kind in enumerate(types):
        value = f"%x{index}"
        for step, op in enumerate(["multiply", "add", "subtract"] * 3):
            lines.append(f"%v{index}_{step} = stablehlo.{op} {value}, %x{index} : {kind}")
            value = f"%v{index}_{step}"
        lines.append(all_reduce(f"%r{index}", value, kind))
        lines.append(f"%t{index} = stablehlo.tanh %r{index} : {kind}")
        lines.append(f"%w{index} = stablehlo.subtract %x{index}, %t{index} : {kind}")
        outputs.append((f"%w{index}", kind))
    return stablehlo(types, lines, outputs)


def deep_chain(depth):
    """Two all-reduces that can merge, one of them after a chain this deep."""
    kind = "tensor<8xf32>"
    lines = [all_reduce("%first", "%x1", kind), f"%v0 = stablehlo.negate %x0 : {kind}"]
    lines += [f"%v{i} = stablehlo.add %v{i - 1}, %x{i % 2} : {kind}" for i in range(1, depth)]
    lines.append(all_reduce("%last", f"%v{depth - 1}", kind))
    return stablehlo([kind] * 2, lines, [("%first", kind), ("%last", kind)])


def long_sum(terms):
    """A sum of this many all-reduces, with a local term after each."""
    kind = "tensor<8xf32>"
    lines, total = [], "%x0"
    for i in range(terms):
        lines.append(all_reduce(f"%r{i}", f"%x{i}", kind))
        lines.append(f"%s{i} = stablehlo.add {total}, %r{i} : {kind}")
        lines.append(f"%t{i} = stablehlo.add %s{i}, %x{i} : {kind}")
        total = f"%t{i}"
    return stablehlo([kind] * terms, lines, [(total, kind)])


def mesh_collectives(count):
    """All-reduces over 16,384 devices, along various axes of one mesh."""
    kind, choices = "tensor<8xf32>", ["a", "b", "c", "ab", "bc", "ca", "abc"]
    lines = []
    for index in range(count):
        axes = ", ".join(f'#stablehlo.axis_ref<name = "{n}">' for n in choices[index % 7])
        groups = f"#stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [{axes}]>"
        lines.append(all_reduce(f"%r{index}", f"%r{index - 1}" if index else "%x0", kind, groups))
    mesh = '\nsdy.mesh @mesh = <["a"=64, "b"=16, "c"=16]>'
    return stablehlo([kind], lines, [(f"%r{count - 1}", kind)], 16384, mesh)


def idle_rules(count):
    """Rules over common ops that match nothing in these programs."""
    unary = ["sine", "cosine", "floor", "ceil", "sqrt", "negate", "abs", "log", "tanh", "rsqrt"]
    binary = ["add", "multiply", "subtract", "divide", "maximum"]
    lines = ["rules:"]
    for index in range(count):
        outer, first, second = binary[index % 5], unary[index // 5 % 10], unary[index // 50 % 10]
        patterns = [
            f"{outer}({first}({second}(a)), b)",
            f"{outer}(all_reduce(a, by=add, over=g), {index + 2000})",
            f"{outer}({first}({second}(all_reduce(a))), b)",
            f"all_reduce({first}({second}(a)))",
            f"{outer}(a, {index + 2000})",
            f"{outer}(a, b)",
        ]
        pattern, guard = patterns[index % 6], f"a.size == {10**7 + index}"
        lines.append(
            f"  - name: idle-{index}\n    match: {pattern}\n    where: {guard}\n    rewrite: a"
        )
    return "\n".join(lines) + "\n"


def host_chain(ops):
    """A chain of trivial ops that only the host uses."""
    kind = "tensor<4xf32>"
    lines = [f'%v{i + 1} = "tf.Identity"(%v{i}) : ({kind}) -> {kind}' for i in range(ops)]
    return "\n".join(
        [
            f'func.func @main(%v0: {kind}) {{\n"tf_device.cluster"() ({{',
            *lines,
            f'"tf.B"(%v{ops}) {{_xla_outside_compilation = "host"}} : ({kind}) -> ()',
            "tf_device.return\n}) : () -> ()\nreturn\n}",
        ]
    )


def kernels(ops, each=10):
    """Fusions of `each` elementwise ops, through temporary buffers."""
    kind, names = "memref<?x4xf32>", ["add", "multiply", "subtract", "maximum"]
    lines = ["%zero = arith.constant 0 : index", f"%n = memref.dim %a, %zero : {kind}"]
    for start in range(0, ops, each):
        buffers = ["%a", *(f"%t{start + i}" for i in range(1, each)), "%c"]
        lines += [f"{name} = memref.alloc(%n) : {kind}" for name in buffers[1:-1]]
        lines.append('"lmhlo.fusion"() ({')
        for i, (read, written) in enumerate(itertools.pairwise(buffers)):
            op = names[(start // each + i) % 4]
            lines.append(f'"lmhlo.{op}"({read}, %b, {written}) : ({kind}, {kind}, {kind}) -> ()')
        lines.append('"lmhlo.terminator"() : () -> ()\n}) : () -> ()')
    body = "\n".join(lines)
    return f"func.func @main(%a: {kind}, %b: {kind}, %c: {kind}) {{\n{body}\nreturn\n}}"
