"""What every stage of one exchange is given."""

from dataclasses import dataclass

from proxy.repairs.names import Repair, Span, Tally, TextChannel
from proxy.repairs.profile import Profile
from proxy.repairs.request_info import RequestInfo


@dataclass(slots=True)
class Context:
    request: RequestInfo
    profile: Profile
    tally: Tally

    def allows(self, repair: Repair) -> bool:
        return repair not in self.profile.off

    def count(self, repair: Repair) -> None:
        self.tally.add(repair)

    def count_at(self, repair: Repair, channel: TextChannel, start: int, end: int) -> None:
        """Count a repair of these characters of the engine's text."""
        self.tally.add(repair)
        if self.tally.spans is not None and end > start:
            self.tally.spans.append(Span(repair, channel, start, end))
