from itertools import pairwise

from hypothesis import strategies as st


def cuts(whole):
    """Ways to cut text or bytes into pieces."""
    places = st.sets(st.integers(0, len(whole)), max_size=12)
    chosen = places.map(lambda inner: [whole[start:end] for start, end in pairwise(sorted({0, len(whole), *inner}))])
    return chosen | st.just([whole[at : at + 1] for at in range(len(whole))])
