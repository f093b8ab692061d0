"""Carries out a backend's questions without sockets."""


def answered(asking, answer):
    """`answer` is a function of each question."""
    try:
        question = next(asking)
        while True:
            question = asking.send(answer(question))
    except StopIteration as end:
        return end.value
