# Collectives out of loops. `over_trips(x, slot=s)` is the sum of x over all trips, carried in s.
# `stacked(x, i, slot=s)` starts as zeros, and takes x as its row i on each trip.
dialect: [stablehlo, tf]
python: loops.py
parameters:
  bucket: 30 MiB
rules:
  - name: expose-accumulators
    doc: What a loop only adds to ends as its start plus the sum of its steps, even after no trips.
    matcher: accumulators
    binds: [f, start, step, slot]
    rewrite: fold(f, start, over_trips(step, slot=slot))
    numerics: reorder
    examples:
      - given: &tensors {a: "f32[8]", b: "f32[8]", c: "f32[8]", n: "i32[]"}
        program: "loop(4, [a], lambda i, total: [total + psum(varying(b, i))])"
        fires: true
      - doc: The body reads the running total.
        given: *tensors
        program: "loop(4, [a], lambda i, total: [total + psum(total * b)])"
        fires: false
        leaves: {all_reduce: 4}
      - doc: Another carried value reads it.
        given: *tensors
        program: "loop(4, [a, c], lambda i, total, c: [total + psum(varying(b, i)), c * total])"
        fires: false
      - doc: Some devices may make no trips, while the others do not come to the loop.
        given: {a: "f32[8]", b: "f32[8]", n: "i32[]", p: "i1[]"}
        program: "branch(p, lambda: loop(n * 0, [a], lambda i, t: [t + psum(varying(b, i))])[0], lambda: a)"
        fires: false
      - doc: The condition reads it.
        given: {a: "i32[]", b: "i32[]"}
        program: "loop(4, [psum(a)], lambda i, total: [total + psum(b + i)], until=lambda total: total)"
        fires: false

  - name: reduce-after-the-loop
    doc: Accumulate locally on each trip, and all-reduce the total once.
    match: over_trips(all_reduce(x, by=add, over=g), slot=slot)
    rewrite: all_reduce(over_trips(x, slot=slot), by=add, over=g)
    numerics: reorder
    examples:
      - doc: From a start that is not zero, and whose result is used afterwards.
        given: *tensors
        program: "loop(4, [a], lambda i, total: [total + psum(varying(b, i))])[0] * c"
        fires: true
        leaves: {all_reduce: 1}
      - doc: A mean, scaled and subtracted, over a trip count that is not known and may be zero.
        given: *tensors
        program: >
          loop(minimum(all_reduce(n, by=minimum), 3), [a],
               lambda i, w: [w - 0.5 * (psum(varying(b, i)) / 4)])
        leaves: {all_reduce: 2}
      - doc: The body is a function that two loops call. What leaves them then combines.
        dialect: stablehlo
        given: *tensors
        program: |
          body = function(lambda i, total, b: [total + psum(varying(b, i))])
          loop(4, [a], lambda i, t: body(i, t, b)) + loop(4, [c], lambda i, t: body(i, t, a))
        leaves: {all_reduce: 1}
      - doc: Nested loops.
        given: *tensors
        program: "loop(3, [a], lambda i, t: loop(2, [t], lambda j, t: [t + psum(varying(b, i + j))]))"
        leaves: {all_reduce: 1}
      - doc: Two accumulators of different types.
        given: {a: "f32[8]", b: "bf16[8]"}
        program: "loop(4, [a, b], lambda i, s, t: [s + psum(varying(a, i)), t + psum(varying(b, i))])"
        numerics: reorder
        leaves: {all_reduce: 2}
      - doc: One all-reduce is sliced into three accumulators.
        given: {a: "f32[2]", b: "f32[6]"}
        program: |
          part = lambda t, k: slice(t, start_indices=[2 * k], limit_indices=[2 * k + 2], strides=[1])
          step = lambda summed, totals: [totals[k] + part(summed, k) for k in range(3)]
          loop(8, [a, a, a], lambda i, r, s, t: step(psum(varying(b, i)), [r, s, t]))
        leaves: {all_reduce: 1}
      - doc: A choice that all members make alike.
        dialect: stablehlo
        given: *tensors
        program: >
          loop(4, [a], lambda i, total:
               [total + select(compare(i, 2, comparison_direction=LT), psum(varying(b, i)), 0)])
        leaves: {all_reduce: 1}
      - doc: A reduced factor stays inside, and only the sum that it scales leaves.
        given: *tensors
        program: "loop(4, [a], lambda i, t: [t + psum(varying(b, i)) * psum(varying(c, i))])"
        leaves: {all_reduce: 5}
      - doc: One accumulator also takes a local value, so only the other's all-reduce moves.
        given: *tensors
        program: >
          loop(4, [a, a], lambda i, s, t: [s + psum(varying(b, i)), t + psum(varying(c, i)) + b])
        leaves: {all_reduce: 5}
      - given: *tensors
        program: "loop(4, [a], lambda i, total: [total + all_reduce(varying(b, i), by=maximum)])"
        fires: false

  - name: scatter-after-the-loop
    doc: The same for a reduce-scatter. The loop then carries the whole tensor, within the memory cap.
    match: over_trips(reduce_scatter(x, by=add, **how), slot=slot)
    limit: {memory: bucket}
    rewrite: reduce_scatter(over_trips(x, slot=slot), by=add, **how)
    numerics: reorder
    examples:
      - given: &shards {a: "f32[2]", b: "f32[8]", m: "f32[8, 3]", t: "f32[3, 2]"}
        program: >
          loop(4, [a], lambda i, total:
               [total + reduce_scatter(varying(b, i), by=add, scatter_dimension=0) / 4])
        leaves: {reduce_scatter: 1}
      - given: *shards
        program: >
          loop(4, [t], lambda i, total: [total + transpose(
               reduce_scatter(varying(m, i), by=add, scatter_dimension=0), permutation=[1, 0])])
        leaves: {reduce_scatter: 1}
      - given: *shards
        program: >
          loop(4, [a], lambda i, total: [total + select(
               broadcast_in_dim(compare(i, 2, comparison_direction=LT), broadcast_dimensions=[], shape=[2]),
               reduce_scatter(varying(b, i), by=add, scatter_dimension=0), 0)])
        leaves: {reduce_scatter: 1}
      - given: *shards
        program: &plain >
          loop(4, [a], lambda i, total: [total + reduce_scatter(varying(b, i), by=add, scatter_dimension=0)])
        fires: true
      - {given: *shards, program: *plain, parameters: {bucket: 31}, fires: false}

  - name: reduce-narrow-after-the-loop
    doc: Where a narrow sum is widened to be accumulated, the one that leaves the loop stays narrow.
    for:
      reduction: [all_reduce, reduce_scatter]
    match: over_trips(convert(reduction(x, by=add, **how)), slot=slot)
    where: x.dtype.is_float and root.dtype.is_float
    limit: {memory: bucket}
    rewrite: convert(reduction(convert(over_trips(convert(x), slot=slot), dtype=x.dtype), by=add, **how))
    numerics: approximate
    examples:
      - given: *tensors
        program: &narrow >
          loop(4, [a], lambda i, t: [t + convert(psum(convert(varying(b, i), dtype=bf16)), dtype=f32)])
        numerics: approximate
        fires: true
        leaves: {all_reduce: 1}
      - {given: *tensors, program: *narrow, numerics: reorder, fires: false, leaves: {all_reduce: 4}}

  - name: add-into-a-window
    doc: Adding a sum into a window that all members share is adding a sum of mostly zeros.
    match: dynamic_update_slice(a, add(dynamic_slice(a, *at), all_reduce(x, by=add, over=g)), *at)
    where: all(uniform(offset, g) for offset in at)
    rewrite: add(a, all_reduce(dynamic_update_slice(constant(value=0), x, *at), by=add, over=g))
    numerics: reorder
    examples:
      - given: &window {a: "f32[8]", b: "f32[2]", j: "i32[]"}
        program: >
          loop(4, [a], lambda i, t:
               [dynamic_update_slice(t, dynamic_slice(t, i, slice_sizes=[2]) + psum(varying(b, i)), i)])
        fires: true
        leaves: {all_reduce: 1}
      - doc: The offset differs within the group.
        given: *window
        program: >
          loop(4, [a], lambda i, t:
               [dynamic_update_slice(t, dynamic_slice(t, j, slice_sizes=[2]) + psum(varying(b, i)), j)])
        fires: false
        leaves: {all_reduce: 4}

  - name: hoist-invariant-collectives
    doc: A collective that gives the same on every trip runs once, if its result fits the memory cap.
    matcher: invariant_collectives
    binds: [loop]
    limit: {memory: bucket}
    rewrite: before_loop(root, loop)
    examples:
      - given: *tensors
        program: &invariant "loop(4, [a, b], lambda i, h, w: [h * psum(w * c), w])"
        fires: true
        leaves: {all_reduce: 1}
      - {given: *tensors, program: *invariant, parameters: {bucket: 31}, fires: false}
      - {given: *tensors, program: "loop(4, [a], lambda i, h: [h * psum(h)])", fires: false}

  - name: expose-stacks
    doc: What a loop only writes rows into, as `scan` does its results, is a stack of those rows.
    dialect: stablehlo
    matcher: stacks
    binds: [row, i, slot]
    rewrite: reshape(stacked(row, i, slot=slot))
    examples:
      - given: &rows {a: "f32[8]", w: "f32[4, 8]", j: "i32[]"}
        program: &stack "loop(4, [zeros([4, 8])], lambda i, w: [with_row(w, psum(varying(a, i)), i)])"
        fires: true
      - doc: It does not start as zeros.
        given: *rows
        program: "loop(3, [w], lambda i, w: [with_row(w, psum(varying(a, i)), i)])"
        fires: false
      - doc: The body reads an earlier row.
        given: *rows
        program: "loop(4, [zeros([4, 8])], lambda i, w: [with_row(w, psum(a + row(w, i - 1)), i)])"
        fires: false

  - name: communicate-after-stacking
    doc: Stack what each trip would send, and send it all at once, if it fits the memory cap.
    dialect: stablehlo
    for:
      collective: [all_reduce, reduce_scatter, all_gather, all_to_all]
    match: stacked(collective(x, over=g, **how), i, slot=slot)
    where: ["uniform(i, g)", keeps_zeros(how)]
    limit: {memory: bucket}
    rewrite: collective(stacked(x, i, slot=slot), over=g, **by_rows(how))
    examples:
      - {given: *rows, program: *stack, fires: true, leaves: {all_reduce: 1}}
      - {given: *rows, program: *stack, parameters: {bucket: 127}, fires: false}
      - doc: The shards of a mean gradient.
        given: *rows
        program: >
          loop(4, [zeros([4, 2])], lambda i, w:
               [with_row(w, reduce_scatter(varying(a, i), by=add, scatter_dimension=0) / 4, i)])
        leaves: {reduce_scatter: 1}
      - doc: Members write to different rows.
        given: *rows
        program: "loop(4, [zeros([4, 8])], lambda i, w: [with_row(w, psum(varying(a, i)), j)])"
        fires: false

  - name: communicate-before-indexing
    doc: >
      Where each trip sends one row of a tensor, as `scan` does a layer's weights, send all rows
      before the loop, if they fit the memory cap.
    dialect: stablehlo
    matcher: indexed_collectives
    binds: [whole, i, g, loop]
    where: uniform(i, g)
    limit: {memory: bucket}
    rewrite: >
      reshape(dynamic_slice(on_all_rows(root, whole, loop), i, *[0] * root.rank,
                            slice_sizes=[1, *root.shape]))
    examples:
      - given: &layers {h: "f32[8]", w: "f32[4, 2]", j: "i32[]"}
        program: &layered "loop(4, [h], lambda i, h: [h * all_gather(row(w, i), all_gather_dim=0)])"
        fires: true
        leaves: {all_gather: 1}
      - {given: *layers, program: *layered, parameters: {bucket: 127}, fires: false}
      - doc: Members read different rows.
        given: *layers
        program: "loop(4, [h], lambda i, h: [h * all_gather(row(w, i + j), all_gather_dim=0)])"
        fires: false
      - doc: The tensor changes.
        given: *layers
        program: "loop(4, [h, w], lambda i, h, w: [h * all_gather(row(w, i), all_gather_dim=0), w + w])"
        fires: false
