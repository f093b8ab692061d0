"""What every stage of one exchange is given."""

from dataclasses import dataclass

from proxy.repairs.names import Repair, Tally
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
