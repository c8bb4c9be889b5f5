from gateway.events.names import Memo


def test_a_memo_is_bounded_whatever_the_keys():
    memo = Memo(len)
    assert [memo[str(number)] for number in range(10_000)][-1] == 4
    assert 0 < len(memo) <= 4096
    for huge in ("x" * 5000, ("a", ("b", "x" * 5000))):
        assert memo[huge] == len(huge)
        assert huge not in memo
