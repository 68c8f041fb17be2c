import gc

from dysarthric.garbage import rare_full_collections


def test_the_collector_is_left_as_it_was_even_when_threads_overlap():
    gc.set_threshold(*(usual := (*gc.get_threshold()[:2], 10)))
    first, second = rare_full_collections(), rare_full_collections()
    first.__enter__()
    second.__enter__()
    assert gc.get_threshold()[2] > 100
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.get_threshold() == usual
