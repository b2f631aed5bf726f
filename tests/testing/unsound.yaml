# Rules that look right, and are not.
dialect: stablehlo
rules:
  # Algebra that floats, or integers, do not have.
  - {name: cancel-subtraction, match: "subtract(x, x)", rewrite: 0}
  - {name: and-with-one, match: "and(x, 1)", rewrite: x}
  - {name: times-zero, match: "multiply(x, 0)", rewrite: 0}
  - {name: plus-zero, match: "add(x, 0)", rewrite: x}
  - {name: divide-by-itself, match: "divide(x, x)", rewrite: 1, numerics: reorder}
  - {name: negate-by-subtracting, match: "subtract(0, x)", rewrite: negate(x)}
  - {name: halve-and-double, match: "multiply(divide(x, 2), 2)", rewrite: x, numerics: reorder}
  - {name: associate-exactly, match: "add(add(a, b), c)", rewrite: "add(a, add(b, c))"}
  - name: maximum-by-select
    match: maximum(a, b)
    rewrite: select(compare(a, b, comparison_direction=GT), a, b)
  - name: negate-a-comparison
    match: not(compare(a, b, comparison_direction=LT))
    rewrite: compare(a, b, comparison_direction=GE)
  - name: halve-by-shifting
    match: divide(x, 2)
    where: x.dtype.is_integer
    rewrite: shift_right_arithmetic(x, 1)
  - name: negate-through-maximum
    match: negate(maximum(a, b))
    rewrite: minimum(negate(a), negate(b))
  - {name: convert-twice, match: convert(convert(x)), rewrite: convert(x)}
  - name: transpose-twice
    match: transpose(transpose(x, permutation=p), permutation=p)
    rewrite: x

  # Part of a collective's key is forgotten.
  - name: combine-without-reducer
    collect: all_reduce(x, by=f, over=g)
    same: [g, x.dtype]
    rewrite: unpack(all_reduce(pack(*x), by=f, over=g))
  - name: combine-without-groups
    collect: all_reduce(x, by=f, over=g)
    same: [f, x.dtype]
    rewrite: unpack(all_reduce(pack(*x), by=f, over=g))
  - name: share-by-type
    collect: all_reduce(x, by=f, over=g)
    same: [f, g, x.type]
    rewrite: all_reduce(x, by=f, over=g)
  - name: add-before-any-reducer
    match: add(all_reduce(a, by=f, over=g), all_reduce(b, by=f, over=g))
    rewrite: all_reduce(add(a, b), by=f, over=g)
    numerics: reorder
  - name: add-across-groups
    match: add(all_reduce(a, by=add, over=g), all_reduce(b, by=add, over=h))
    rewrite: all_reduce(add(a, b), by=add, over=g)
    numerics: reorder
  - name: gather-in-any-order
    match: all_gather(x, all_gather_dim=d, over=g)
    rewrite: all_gather(x, all_gather_dim=d, over=g.unordered)

  # Packing in the wrong layout.
  - name: gather-flat
    collect: all_gather(x, all_gather_dim=d, over=g)
    same: [g, x.dtype]
    rewrite: unpack(all_gather(pack(*x), all_gather_dim=0, over=g))
  - name: scatter-flat
    collect: reduce_scatter(x, by=f, scatter_dimension=d, over=g)
    same: [f, g, x.dtype]
    rewrite: unpack(reduce_scatter(pack(*x), by=f, scatter_dimension=0, over=g))

  # Moving what does not commute with communication.
  - name: add-before-reducing-exactly
    match: add(all_reduce(a, by=add, over=g), all_reduce(b, by=add, over=g))
    rewrite: all_reduce(add(a, b), by=add, over=g)
  - name: scale-by-anything
    match: multiply(all_reduce(x, by=add, over=g), s)
    rewrite: all_reduce(multiply(x, s), by=add, over=g)
    numerics: reorder
  - name: shift-before-reducing
    match: add(all_reduce(x, by=add, over=g), c)
    where: uniform(c, g)
    rewrite: all_reduce(add(x, c), by=add, over=g)
    numerics: reorder
  - name: divide-integers-before-reducing
    match: divide(all_reduce(x, by=add, over=g), s)
    where: uniform(s, g)
    rewrite: all_reduce(divide(x, s), by=add, over=g)
    numerics: reorder
  - name: pad-with-anything
    match: pad(all_reduce(x, by=f, over=g), filler, **padding)
    where: filler.value is not None
    rewrite: all_reduce(pad(x, filler, **padding), by=f, over=g)
  - name: window-before-reducing
    match: dynamic_slice(all_reduce(x, **how), *at, **window)
    rewrite: all_reduce(dynamic_slice(x, *at, **window), **how)
  - name: narrow-before-reducing
    match: convert(all_reduce(x, by=add, over=g))
    where: x.dtype.is_float and root.dtype.is_float
    rewrite: all_reduce(convert(x), by=add, over=g)
    numerics: reorder
  - name: tanh-before-reducing
    match: tanh(all_reduce(x, by=add, over=g))
    rewrite: all_reduce(tanh(x), by=add, over=g)
    numerics: approximate
  - name: reduce-twice
    match: all_reduce(all_reduce(x, by=f, over=g), by=f, over=g)
    rewrite: all_reduce(x, by=f, over=g)
    numerics: reorder
  - name: permute-a-constant
    match: collective_permute(x, over=pairs)
    where: x.value is not None
    rewrite: x
  - name: any-reducer-after-the-loop
    match: over_trips(all_reduce(x, by=f, over=g), slot=s)
    rewrite: all_reduce(over_trips(x, slot=s), by=f, over=g)
    numerics: reorder
  - name: stack-rows-that-members-place-differently
    match: stacked(all_reduce(x, by=add, over=g), i, slot=s)
    rewrite: all_reduce(stacked(x, i, slot=s), by=add, over=g)

  # Other dialects.
  - name: mean-as-sum
    dialect: tf
    match: all_reduce(x, by=mean, over=g)
    rewrite: all_reduce(x, by=add, over=g)
    numerics: reorder
  - name: lower-maximum-dropping-nans
    dialect: lmhlo
    match: element(maximum(a, b), *i)
    where: a.dtype.is_float
    rewrite: arith.maxnumf(element(a, *i), element(b, *i))
  - name: lower-division-that-traps
    dialect: lmhlo
    match: element(divide(a, b), *i)
    where: a.dtype.is_signed
    rewrite: arith.divsi(element(a, *i), element(b, *i))
