# Tables of replica groups. `t` is the table as written, well formed or not.
dialect: [stablehlo, lmhlo, tf]
rules:
  - name: groups-can-be-resolved
    doc: Mesh axes must exist, fit their mesh and be named once, and a table must hold integers.
    for: &grouped
      op: [all_reduce, all_gather, reduce_scatter, all_to_all, collective_broadcast,
           collective_reduce]
    match: op(x, replica_groups=t)
    where: t.constant
    require: not t.problem
    message: "the replica groups cannot be resolved: {t.problem}"
    examples:
      - {given: {t: "mesh(x=2, y=2): y, x"}, dialect: stablehlo, fires: false}
      - {given: {t: "mesh(x=2, y=2): x, x"}, dialect: stablehlo, fires: true}
      - {given: {t: "mesh(x=2, y=2): z"}, dialect: stablehlo, fires: true}

  - name: groups-are-constant
    doc: A group assignment that is computed at run time can be neither checked nor optimized.
    dialect: tf
    match: all_reduce(x, replica_groups=t)
    require: t.constant
    severity: warning
    message: the group assignment is not a constant, so it cannot be checked
    examples:
      - {given: {t: [[0, 1], [2, 3]]}, fires: false}
      - {given: {t: argument}, fires: true}

  - name: groups-are-a-matrix
    doc: Groups are the rows of a matrix, of i64 or, in DTensor, of i32.
    for: *grouped
    match: op(x, replica_groups=t)
    where: not t.problem
    require:
      - t.rank == 2
      - t.element_type == (i32 if dialect == "tf" else i64)
    message: >
      the replica groups must be a rank 2 table of {i32 if dialect == "tf" else i64},
      but have rank {t.rank} and type {t.element_type}
    examples:
      - {given: {t: [[0, 1, 2, 3]]}, fires: false}
      - {given: {t: [0, 1, 2, 3]}, fires: true}

  - name: ids-are-not-negative
    doc: The only negative entry that means anything is -1, which pads a short group.
    for: *grouped
    match: op(x, replica_groups=t)
    require: not t.negative
    message: "{t.noun} {t.negative.are} negative"
    examples:
      - {given: {t: [[0, 1], [2, 3]]}, fires: false}
      - {given: {t: [[0, 1, -2], [2, 3, -2]]}, fires: true}

  - name: groups-have-one-size
    doc: Only a reduction can run over groups of different sizes, and not in DTensor.
    for: *grouped
    match: op(x, replica_groups=t)
    where: dialect == "tf" or op not in ["all_reduce", "collective_reduce"]
    require: not t.padded
    message: the groups of this {op} must have one size, so id -1 cannot pad them
    examples:
      - {given: {op: all_reduce, t: [[0, 1, 2], [3, -1, -1]]}, dialect: stablehlo, fires: false}
      - {given: {op: all_reduce, t: [[0, 1, 2], [3, -1, -1]]}, dialect: tf, fires: true}
      - {given: {op: all_gather, t: [[0, 1, 2], [3, -1, -1]]}, fires: true}

  - name: groups-name-someone
    doc: >
      An empty table means everyone, but lmhlo spells that only as 0x0, and DTensor and StableHLO's
      all_to_all not at all. A table of nothing but padding means nothing.
    for: *grouped
    match: op(x, replica_groups=t)
    where: t.rank == 2
    require:
      - not t.only_padding
      - not t.empty or (t.shape == [0, 0] if dialect == "lmhlo" else dialect != "tf" and op != "all_to_all")
    message: the replica groups of this {op} are empty, and must name at least one {t.noun}
    examples:
      - {given: {op: all_reduce, t: []}, dialect: stablehlo, fires: false}
      - {given: {op: all_to_all, t: []}, dialect: stablehlo, fires: true}
      - {given: {op: all_reduce, t: [[]]}, dialect: lmhlo, fires: true}
      - {given: {op: all_reduce, t: [[-1, -1]]}, fires: true}

  - name: ids-appear-once
    doc: A process belongs to one group.
    for: *grouped
    match: op(x, replica_groups=t)
    require: not t.repeated
    message: "{t.noun} {t.repeated.are} listed more than once in the replica groups"
    examples:
      - {given: {t: [[0, 2], [1, 3]]}, fires: false}
      - {given: {t: [[0, 1], [1, 3]]}, fires: true}

  - name: ids-are-in-range
    doc: Each id must be one that the device grid has.
    for: *grouped
    match: op(x, replica_groups=t)
    require: not t.out_of_range
    message: >
      {t.noun} {t.out_of_range.are} out of range:
      the program runs on {t.id_count} {t.noun}{"" if t.id_count == 1 else "s"}
    examples:
      - {given: {t: [[0, 1], [2, 3]]}, fires: false}
      - {given: {t: [[0, 1], [2, 4]]}, fires: true}

  - name: groups-cover-everyone
    doc: >
      A process that is in no group has no result, or waits for ever. Without a grid, the ids must
      at least have no gaps. A broadcast may leave processes out: they get zeros.
    for:
      op: [all_reduce, all_gather, reduce_scatter, all_to_all, collective_reduce]
    match: op(x, replica_groups=t)
    require: not t.missing
    message: "{t.noun} {t.missing.are} missing from the replica groups"
    examples:
      - {given: {t: [[3, 2], [1, 0]]}, fires: false}
      - {given: {t: [[0, 1]]}, dialect: stablehlo, fires: true}
      - {given: {t: [[0, 1], [3, 4]]}, fires: true}

  - name: global-ids-need-groups
    doc: With global device ids, an empty table does not mean everyone.
    dialect: [stablehlo, lmhlo]
    for: *grouped
    match: op(x, replica_groups=t, use_global_device_ids=true)
    require: not t.empty
    message: with use_global_device_ids, the replica groups cannot be empty
    examples:
      - {given: {op: all_reduce, t: [[0, 1, 2, 3]]}, fires: false}
      - {given: {op: all_reduce, t: []}, fires: true}

  - name: global-ids-need-a-channel
    doc: The specification has no mode for global device ids without a channel.
    dialect: stablehlo
    for:
      op: [all_reduce, all_gather, reduce_scatter, collective_reduce]
    match: op(x, use_global_device_ids=true, has_channel=has_channel)
    require: has_channel
    message: use_global_device_ids needs a channel_handle with a positive id
    examples:
      - {given: {has_channel: true}, fires: false}
      - {given: {has_channel: false}, fires: true}
