import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleengine import GroupAssignment, InputError, ReplicaToDeviceMap
from ruleengine.testing import replica_groups

TWO_BY_TWO = ReplicaToDeviceMap.default(2, 2)


def test_a_group_split_by_the_default_map():
    assignment = GroupAssignment([[1, 2, 0, 3]], TWO_BY_TWO)
    assert not assignment.is_within_slices()
    assert [assignment.replica_ids(s) for s in (0, 1)] == [[[1, 0]], [[0, 1]]]
    assert (assignment.num_groups(), assignment.group_size(), assignment.num_replica_ids) == (
        1,
        4,
        4,
    )
    assert (assignment.num_slices, assignment.num_groups(1), assignment.group_size(1)) == (2, 1, 2)
    assert str(assignment) == (
        "global: [[1, 2, 0, 3]]\nslice 0: cores [[1, 0]], hosts [[1]]\n"
        "slice 1: cores [[0, 1]], hosts [[2]]"
    )


def test_a_given_map():
    slices = [[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 12, 13], [10, 11, 14, 15]]
    devices = ReplicaToDeviceMap(
        {r: (s, c) for s, row in enumerate(slices) for c, r in enumerate(row)}
    )
    assignment = GroupAssignment([list(range(first, 16, 4)) for first in range(4)], devices)
    assert [assignment.replica_ids(s) for s in range(4)] == [[[0, 2], [1, 3]]] * 4
    hosts = [assignment.host_replica_ids(s) for s in range(4)]
    assert hosts == [[[0], [1]], [[2], [3]], [[8], [9]], [[10], [11]]]


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([0, 1, 2, 3], "rank 2"),
        ([[]], "at least one group"),
        ([[0, 1, 2], [3]], "one size"),
        ([[0, 1]], "2 ids, but there are 4"),
        ([[0, 1], [2, 4]], "4 is outside"),
        ([[0, 1], [1, -1]], "-1 is outside"),
        ([[0, 1], [1, 3]], "1 is listed more than once"),
        ([[0, 1], [2, 3.5]], "integers"),
    ],
)
def test_wrong_tables(groups, cause):
    with pytest.raises(InputError, match=cause):
        GroupAssignment(groups, TWO_BY_TWO)


@pytest.mark.parametrize(
    "devices",
    [{}, {1: (0, 0)}, {0: (0, 0), 1: (0, 1), 2: (1, 0)}, {0: (0, 0), 1: (0, 0)}, {0: (1, 0)}],
)
def test_wrong_maps(devices):
    with pytest.raises(InputError):
        ReplicaToDeviceMap(devices)


def test_unequal_pieces_fail_only_when_asked_for():
    assignment = GroupAssignment([[0, 1, 2, 4], [3, 5, 6, 7]], ReplicaToDeviceMap.default(2, 4))
    assert not assignment.is_within_slices()
    assert "unequal sizes" in str(assignment)
    for ask in (assignment.replica_ids, assignment.host_replica_ids, assignment.to_mlir):
        with pytest.raises(InputError, match="unequal sizes"):
            ask(0)
    with pytest.raises(InputError, match="no slice 2"):
        assignment.replica_ids(2)


@given(replica_groups(8), st.sampled_from([1, 2, 4, 8]))
def test_round_trip_and_slices(groups, size):
    assignment = GroupAssignment(groups, ReplicaToDeviceMap.default(8 // size, size))
    assert GroupAssignment.from_mlir(assignment.to_mlir()).replica_ids() == groups
    assert assignment.is_within_slices() == all(
        len({r // size for r in row}) == 1 for row in groups
    )


def test_mlir_attributes():
    assignment = GroupAssignment.from_mlir("dense<[[1, 2, 0, 3]]> : tensor<1x4xi64>", TWO_BY_TWO)
    assert str(assignment.to_mlir(0)) == "dense<[[1, 0]]> : tensor<1x2xi32>"
    with pytest.raises(InputError, match="dense integer"):
        GroupAssignment.from_mlir("dense<1.0> : tensor<1x1xf32>")
