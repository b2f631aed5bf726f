# The source-target pairs of collective_permute.
dialect: [stablehlo, lmhlo]
rules:
  - name: pairs-are-pairs
    doc: Each row is one source and one target.
    match: collective_permute(x, source_target_pairs=t)
    require: [not t.problem, "t.shape[1:] == [2]", t.element_type == i64]
    message: source_target_pairs must be an Nx2 table of i64, not {t}
    examples:
      - {given: {t: [[0, 1], [1, 0]]}, fires: false}
      - {given: {t: [[0, 1, 2]]}, fires: true}

  - name: pairs-are-in-range
    doc: Sources and targets must be ids that the device grid has.
    match: collective_permute(x, source_target_pairs=t)
    require: [not t.negative, not t.padded, not t.out_of_range]
    message: >
      {t.noun} id {t.negative or (-1 if t.padded else t.out_of_range)} in source_target_pairs is
      {"negative" if t.negative or t.padded else "out of range"}
    examples:
      - {given: {t: [[0, 3]]}, fires: false}
      - {given: {t: [[0, 4]]}, fires: true}
      - {given: {t: [[-1, 0]]}, fires: true}

  - name: sources-send-once
    doc: A process sends to one target.
    match: collective_permute(x, source_target_pairs=t)
    require: not t.repeated_sources
    message: "{t.noun} {t.repeated_sources.are} used as a source more than once"
    examples:
      - {given: {t: [[0, 1], [1, 2]]}, fires: false}
      - {given: {t: [[0, 1], [0, 2]]}, fires: true}

  - name: targets-receive-once
    doc: A process receives from one source.
    match: collective_permute(x, source_target_pairs=t)
    require: not t.repeated_targets
    message: "{t.noun} {t.repeated_targets.are} used as a target more than once"
    examples:
      - {given: {t: [[0, 1], [1, 2]]}, fires: false}
      - {given: {t: [[0, 2], [1, 2]]}, fires: true}
