"""Carries out a backend's questions without sockets."""


def answered(asking, answer):
    """`answer` is a function of each question."""
    try:
        question = next(asking)
        while True:
            question = asking.send(answer(question))
    except StopIteration as end:
        return end.value


class Script:
    """An engine that answers questions by their path: with a value, or a function of the question's body."""

    def __init__(self, answers):
        self.answers = answers
        self.questions = []

    def __call__(self, question):
        self.questions.append(question)
        answer = self.answers.get(question.path, {})
        return answer(question.body) if callable(answer) else answer

    def run(self, asking):
        return answered(asking, self)

    def bodies_at(self, path):
        return [question.body for question in self.questions if question.path == path]
