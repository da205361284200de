from hypothesis import given, settings
from hypothesis import strategies as st

from rollyard.util.disk_map import DiskMap

KEYS = st.text(st.sampled_from("ab\0é\udc80\uffff\U0001f600"), max_size=3)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(KEYS, st.none() | st.integers())))
def test_it_is_a_dictionary_in_the_order_of_its_keys(steps):
    on_disk, in_memory = DiskMap(), {}
    for key, value in steps:
        if value is None:
            assert on_disk.pop(key, None) == in_memory.pop(key, None)
        else:
            on_disk[key] = in_memory[key] = value
    assert (list(on_disk.items()), len(on_disk)) == (sorted(in_memory.items()), len(in_memory))
