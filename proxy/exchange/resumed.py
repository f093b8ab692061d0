"""Makes the response that goes on after a death read as the rest of the first one."""

from proxy.exchange.adjustments import Resumption
from proxy.repairs.pieces import Batch, Reasoning, Text, Usage


class Joint:
    def __init__(self, resumption: Resumption, *, is_trimmed: bool) -> None:
        """`is_trimmed` tells that the template drops white space at the end of the prefill."""
        content = resumption.prefill.content
        self._has_content = bool(content)
        self._tokens = resumption.tokens
        self._space = content[len(content.rstrip()) :] if is_trimmed else ""  # which the model may write again

    def fit(self, pieces: Batch) -> None:
        for place, piece in enumerate(pieces):
            if type(piece) is Reasoning and self._has_content:
                piece = pieces[place] = Text(piece.text)
            if type(piece) is Text and self._space and piece.text:
                self._drop_repeated_space(piece)
            elif type(piece) is Usage and piece.output is not None:
                piece.input = max(0, (piece.input or 0) - self._tokens)
                piece.output += self._tokens
                piece.cached = piece.cached and min(piece.cached, piece.input)

    def _drop_repeated_space(self, piece: Text) -> None:
        same = 0
        while same < min(len(self._space), len(piece.text)) and self._space[same] == piece.text[same]:
            same += 1
        self._space = self._space[same:] if same == len(piece.text) else ""
        piece.text = piece.text[same:]
