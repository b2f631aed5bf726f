# Send fewer bytes: make a tensor small before it travels, and large only afterwards.
dialect: stablehlo
rules:
  - name: slice-before-reducing
    doc: Send only the part that is kept.
    dialect: [stablehlo, tf]
    match: slice(all_reduce(x, **how), **bounds)
    rewrite: all_reduce(slice(x, **bounds), **how)
    examples:
      - given: {a: "f32[65536]", b: "f32[65536]"}
        program: |
          half = lambda t: slice(t, start_indices=[0], limit_indices=[32768], strides=[1])
          half(psum(a)) + half(psum(b))
        fires: true
        leaves: {all_reduce: 1}
      - dialect: stablehlo
        given: &window {a: "f32[8]", i: "i32[]"}
        program: dynamic_slice(psum(a), i, slice_sizes=[2])
        fires: false

  - name: take-a-window-before-reducing
    doc: The same at a computed offset, if all members compute the same one.
    match: dynamic_slice(all_reduce(x, over=g, **how), *at, **window)
    where: all(uniform(offset, g) for offset in at)
    rewrite: all_reduce(dynamic_slice(x, *at, **window), over=g, **how)
    examples:
      - {given: *window, program: "dynamic_slice(psum(a), psum(i), slice_sizes=[2])", fires: true}
      - doc: Each device takes its own part.
        given: *window
        program: dynamic_slice(psum(a), by_device([0, 2, 4, 6]), slice_sizes=[2])
        fires: false

  - name: reduce-locally-first
    doc: To sum a tensor over devices and over its own dimensions, do the latter first.
    match: reduce(all_reduce(x, by=f, over=g), start, by=f, dimensions=d)
    where: start.value == identity(f, x.dtype)
    rewrite: all_reduce(reduce(x, start, by=f, dimensions=d), by=f, over=g)
    numerics: reorder
    examples:
      - {given: &matrix {a: "f32[4, 8]"}, program: "reduce(psum(a), 0, by=add, dimensions=[1])", fires: true}
      - doc: The start would be counted once for each member.
        given: *matrix
        program: reduce(psum(a), 1, by=add, dimensions=[1])
        fires: false
      - {given: *matrix, program: "reduce(psum(a), -inf, by=maximum, dimensions=[1])", fires: false}

  - name: drop-sums-of-one-shard
    doc: A sum over dimensions of size one, as autodiff leaves for a bias, only reshapes the shard.
    match: reduce(reshape(shard := reduce_scatter(x, **how)), start, by=add)
    where: [root.size == shard.size, start.value == 0]
    rewrite: reshape(shard)
    numerics: reorder
    examples:
      - given: &bias {a: "f32[8]"}
        program: reduce(reshape(reduce_scatter(a, by=add, scatter_dimension=0), shape=[1, 2]), 0, by=add, dimensions=[0])
        fires: true
      - given: *bias
        program: reduce(reshape(reduce_scatter(a, by=add, scatter_dimension=0), shape=[1, 2]), 0, by=add, dimensions=[1])
        fires: false

  - name: broadcast-after-communicating
    doc: Send the small tensor, and repeat it on arrival.
    for:
      collective: [all_reduce, collective_permute, collective_broadcast]
    match: collective(broadcast_in_dim(x, **dimensions), **how)
    rewrite: broadcast_in_dim(collective(x, **how), **dimensions)
    examples:
      - given: &row {a: "f32[4]"}
        program: psum(broadcast_in_dim(a, broadcast_dimensions=[1], shape=[8, 4]))
        fires: true
      - given: *row
        program: >
          reduce_scatter(broadcast_in_dim(a, broadcast_dimensions=[1], shape=[8, 4]),
                         by=add, scatter_dimension=1)
        fires: false

  - name: broadcast-after-gathering
    doc: The same for a gather, along a dimension that the broadcast leaves as it is.
    match: all_gather(wide := broadcast_in_dim(x, broadcast_dimensions=kept), all_gather_dim=d, over=g)
    where: any(kept[k] == d and x.shape[k] == wide.shape[d] for k in range(x.rank))
    rewrite: >
      broadcast_in_dim(all_gather(x, all_gather_dim=[k for k in range(x.rank) if kept[k] == d][0], over=g),
                       broadcast_dimensions=kept)
    examples:
      - given: *row
        program: all_gather(broadcast_in_dim(a, broadcast_dimensions=[1], shape=[8, 4]), all_gather_dim=1)
        fires: true
      - given: *row
        program: all_gather(broadcast_in_dim(a, broadcast_dimensions=[1], shape=[8, 4]), all_gather_dim=0)
        fires: false

  - name: widen-after-moving
    doc: A collective that only moves data can send it in the narrower type.
    for: &movers
      collective: [all_gather, all_to_all, collective_permute, collective_broadcast]
    match: collective(convert(x), **how)
    where: x.dtype.bits < root.dtype.bits
    rewrite: convert(collective(x, **how))
    examples:
      - {given: {a: "bf16[4]"}, program: "all_gather(convert(a, dtype=f32), all_gather_dim=0)", fires: true}
      - doc: A sum in the narrow type would round differently.
        given: {a: "bf16[4]"}
        program: psum(convert(a, dtype=f32))
        fires: false

  - name: narrow-before-moving
    doc: And it can narrow first what would be narrowed on arrival.
    for: *movers
    match: convert(collective(x, **how))
    where: root.dtype.bits < x.dtype.bits
    rewrite: collective(convert(x), **how)
    examples:
      - {given: *row, program: "convert(all_gather(a, all_gather_dim=0), dtype=bf16)", fires: true}
      - {given: *row, program: "convert(psum(a), dtype=bf16)", fires: false}
