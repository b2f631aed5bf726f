rules:
  - name: negate-first
    match: negate(all_reduce(x, by=maximum, over=g))
    where: g.slices == 2
    rewrite: all_reduce(negate(x), by=maximum, over=g)
  - name: drop-all-reduce
    match: all_reduce(x, by=add, over=g)
    rewrite: x
