"""For the protocols that send a call in one piece."""

from proxy.repairs.pieces import Arguments, CallEnd, CallStart, Piece


class CallJoiner:
    def __init__(self) -> None:
        self._open: dict[tuple[int, int], tuple[CallStart, list[str]]] = {}

    def feed(self, pieces: list[Piece]) -> list[tuple[CallStart, str]]:
        """Return the calls that have ended, each with its arguments."""
        ended = []
        for piece in pieces:
            if type(piece) is CallStart:
                self._open[piece.choice, piece.index] = piece, []
            elif type(piece) is Arguments:
                self._open[piece.choice, piece.index][1].append(piece.text)
            elif type(piece) is CallEnd:
                start, texts = self._open.pop((piece.choice, piece.index))
                ended.append((start, "".join(texts)))
        return ended
